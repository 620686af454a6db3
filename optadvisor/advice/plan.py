"""How a budget is laid out: who races, and how long the probes of each stage are."""

import math
from dataclasses import dataclass

from optadvisor.advice.lineup import DEFAULT_BASELINE, Lineup
from optadvisor.advice.prober import TIME_MARGIN, Purse
from optadvisor.advice.request import Budget
from optadvisor.trials.values import Trial
from optadvisor.wording import duration
from optadvisor.workload.profile import Profile

FEWEST_STEPS = 30
SMALLEST_SHARE = 1 / 40  # of the real run; shorter probes rank by chance
FEWEST_PROBES = 8
FEWEST_BRACKET_STEPS = 15


@dataclass(frozen=True)
class Plan:
    runs: float  # the budget, in real runs
    entrants: tuple[str, ...]
    bracket: int  # the steps of a probe in each stage; 0 where the stage is left out
    main: int
    final: int
    confirm: int
    seeds: int


def shortest_probe(real_steps: int) -> int:
    return min(real_steps, max(FEWEST_STEPS, math.floor(SMALLEST_SHARE * real_steps)))


def stand_ins(count: int, steps: int, optimizer: str = "muon") -> list[Trial]:
    """Trials that cost what real ones will, for asking the purse. Muon's steps are of middling cost."""
    settings = DEFAULT_BASELINE.model_copy(update={"optimizer": optimizer})
    return [Trial(settings=settings, steps=steps, seed=seed) for seed in range(count)]


def seconds_a_run(purse: Purse) -> float:
    """Wall time for one real run's worth of steps, spent as a round of short probes."""
    assert purse.profile.steps
    steps = max(shortest_probe(purse.profile.steps), purse.profile.steps // 8)
    return purse.time_for(stand_ins(8, steps, "adamw")) * 1.3 * purse.profile.steps / (8 * steps)


def least_budget(profile: Profile) -> str:
    assert profile.steps
    runs = math.ceil(10 * FEWEST_PROBES * shortest_probe(profile.steps) / profile.steps) / 10
    seconds = runs * seconds_a_run(Purse.of(Budget(runs=runs), profile, 1))
    return f"Measuring needs a budget of at least {runs:g}x, up to about {duration(seconds)} here; 3x is reliable."


def make_plan(purse: Purse, lineup: Lineup, spent: float = 0) -> Plan | None:
    """None where the budget cannot buy probes long enough to mean anything. `spent` is in real runs."""
    real = purse.profile.steps
    assert real
    runs = spent + min(purse.steps / real, TIME_MARGIN * purse.seconds / seconds_a_run(purse))
    shortest = shortest_probe(real)
    if runs * real + 1e-6 < FEWEST_PROBES * shortest or not lineup.first:
        return None
    probes = min(24, max(FEWEST_PROBES, FEWEST_PROBES * (runs / 0.3) ** 0.48))
    share = runs / probes if runs < 8 else 1 / 8 if runs < 15 else 1 / 4
    main = max(shortest, math.floor(share * real + 1e-6))
    probes = runs * real / main
    room = max(2, round(probes / 5)) if runs < 8 else 6 if runs < 15 else 10
    wanted = max(len(lineup.first), room) if probes >= 20 else room
    return Plan(
        runs=runs,
        entrants=(*lineup.first, *lineup.extras)[:wanted],
        bracket=min(main, max(FEWEST_BRACKET_STEPS, main // 4)),
        main=main,
        final=real if runs >= 8 else 0,
        confirm=main if runs < 8 else max(main, real // 2) if runs < 15 else real,
        seeds=1 if runs < 3 else 2 if runs < 25 else 3,
    )
