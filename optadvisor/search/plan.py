"""How a budget is laid out: who races, and how long the probes of each stage are."""

import math
from dataclasses import dataclass

from optadvisor.forecast.lineup import DEFAULT_BASELINE, Lineup
from optadvisor.request import Budget
from optadvisor.search.prober import TIME_MARGIN, Purse
from optadvisor.targets.profile import Profile
from optadvisor.trials.values import Trial
from optadvisor.verdict.assessment import shortest_probe
from optadvisor.wording import duration

FEWEST_PROBES = 8
FEWEST_COMPARED = 3  # main probes, which the earlier stages must leave affordable
FULL_PROBES = 24  # a larger budget buys longer probes, not more
FEWEST_BRACKET_STEPS = 12
FINALS_FROM = 7  # real runs
REFINES_FROM = 15


@dataclass(frozen=True)
class Plan:
    runs: float  # the budget, in real runs
    entrants: tuple[str, ...]
    bracket: int  # the steps of a probe in each stage; 0 where the stage is left out
    main: int
    final: int
    overfitting_probes: int
    refines: bool
    seeds: int  # for the confirmation


def stand_ins(count: int, steps: int, optimizer: str = "muon", seeds: int = 1) -> list[Trial]:
    """Trials that cost what real ones will, for asking the purse. Muon's steps are of middling cost."""
    settings = DEFAULT_BASELINE.model_copy(update={"optimizer": optimizer})
    return [Trial(settings=settings, steps=steps, seed=-1 - at % seeds) for at in range(count)]


def confirmation_stand_ins(seeds: int, steps: int) -> list[Trial]:
    return [*stand_ins(seeds, steps, "muon", seeds), *stand_ins(seeds, steps, "adamw", seeds)]


def seconds_a_run(purse: Purse) -> float:
    """Wall time for one real run's worth of steps, spent as a round of short probes."""
    assert purse.profile.steps
    steps = max(shortest_probe(purse.profile.steps), purse.profile.steps // 8)
    return purse.time_for(stand_ins(8, steps, "adamw")) * 1.3 * purse.profile.steps / (8 * steps)


def least_budget(profile: Profile) -> str:
    assert profile.steps
    runs = math.ceil(10 * FEWEST_PROBES * shortest_probe(profile.steps) / profile.steps) / 10
    seconds = runs * seconds_a_run(Purse.of(Budget(runs=runs), profile, 1))
    surer = " 3x is far surer." if runs < 2 else ""
    return f"Measuring needs a budget of at least {runs:g}x, up to about {duration(seconds)} here.{surer}"


def make_plan(purse: Purse, lineup: Lineup, spent: float = 0) -> Plan | None:
    """None where the budget cannot buy probes long enough to mean anything. `spent` is in real runs."""
    real = purse.profile.steps
    assert real
    runs = spent + min(purse.steps / real, TIME_MARGIN * purse.seconds / seconds_a_run(purse))
    shortest = shortest_probe(real)
    if runs * real + 1e-6 < FEWEST_PROBES * shortest:
        return None
    probes = min(FULL_PROBES, max(FEWEST_PROBES, FEWEST_PROBES * math.sqrt(runs / 0.3)))
    share = runs / probes if runs < FINALS_FROM else 1 / 8 if runs < REFINES_FROM else 1 / 4
    main = max(shortest, math.floor(share * real + 1e-6))
    probes = runs * real / main
    has_bracket = probes >= 12 and main >= 2 * FEWEST_BRACKET_STEPS
    bracket = min(main, max(FEWEST_BRACKET_STEPS, main // 5)) if has_bracket else 0
    seeds = 1 if runs < 3 else 2 if runs < 60 else 4
    # An entrant costs a main probe and three of the bracket's, which in a very short run are not much shorter.
    affordable = math.floor((probes - 2 * seeds - FEWEST_COMPARED) / (1 + 3 * bracket / main))
    room = max(2, min(affordable, _most_entrants(probes, runs)))
    wanted = max(room, min(len(lineup.first), math.floor(probes * 1.5 if has_bracket else probes / 2.5)))
    return Plan(
        runs=runs,
        entrants=(*lineup.first, *lineup.extras)[:wanted],
        bracket=bracket,
        main=main,
        final=0 if runs < FINALS_FROM or main >= real // 2 else real // 2 if runs < REFINES_FROM else real,
        overfitting_probes=0 if probes < 12 else 2 if probes < 20 else 4,
        refines=runs >= REFINES_FROM,
        seeds=seeds,
    )


def _most_entrants(probes: float, runs: float) -> int:
    for_probes = 2 if probes < 12 else 4 if probes < 20 else 5
    for_later_stages = 0 if runs < FINALS_FROM else 1 if runs < REFINES_FROM else 3
    return for_probes + for_later_stages
