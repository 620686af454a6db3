"""How a budget is laid out: a few rounds, each of fewer and longer probes than the last."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace

from optadvisor.forecast.lineup import DEFAULT_BASELINE
from optadvisor.search.prober import TIME_MARGIN, Purse
from optadvisor.trials.values import Trial

FEWEST_STEPS = 8  # of a probe; fewer have no room for a warm-up and a decay
MORE_PROBES = 0.35  # their number grows with this power of the budget, and their length with the rest
EVEN_ROUND = 8  # from this many runs on, rounds are multiples of it, so that no worker of a cluster idles
WIDE_ROUND = 24  # probes: a dozen lanes for each of two cores
FILLS_FROM_RUNS = 30  # from here on, a last round that wide still runs over half of the real length
CONTESTED_SHARE = 2 / 3  # the most that the pairs get. At 3x it buys one pair at full length


@dataclass(frozen=True)
class Stage:
    title: str
    share: float  # of the budget
    probes: float  # at a budget of one real run


# Of the tables that were replayed, more and shorter probes did worse, and so did larger shares for the pairs.
STAGES = (
    Stage("Finding each optimizer's rate", 0.12, 5),
    Stage("Comparing the optimizers", 0.24, 3),
    Stage("Racing the best for longer", 0.48, 2),
    Stage("Confirming the leader on fresh seeds", 0.16, 2),
)


@dataclass(frozen=True)
class Allowance:
    """What one round may spend."""

    stage: int
    probes: int
    steps: int  # of each
    share: float  # of what is left
    fills_lanes: bool = False  # so its probes should all share their batches

    @property
    def confirms(self) -> bool:
        return self.stage == len(STAGES) - 1


def _stand_ins(count: int, steps: int, seeds: int = 1) -> list[Trial]:
    """Trials that cost what real ones will. Muon's steps are of middling cost."""
    settings = DEFAULT_BASELINE.model_copy(update={"optimizer": "muon"})
    return [Trial(settings=settings, steps=steps, seed=-1 - at % seeds) for at in range(count)]


def seconds_for(runs: float, purse: Purse) -> float:
    """Wall time for a race of this many real runs' steps."""
    real = purse.profile.steps
    assert real
    rounds = []
    for at, stage in enumerate(STAGES):
        count = _count(at, runs)
        steps = math.ceil(stage.share * runs * real / count)
        rounds.append(_stand_ins(count, steps, count // 2 if at == len(STAGES) - 1 else 1))
    return sum(map(purse.time_for, rounds))


def runs_left(purse: Purse) -> float:
    assert purse.profile.steps
    runs = purse.steps / purse.profile.steps
    if purse.seconds == math.inf or (
        runs < math.inf and seconds_for(runs, purse) <= TIME_MARGIN * purse.seconds
    ):
        return runs
    timed = 1.0
    for _ in range(3):  # time is nearly in proportion to the runs
        timed *= max(0, TIME_MARGIN * purse.seconds) / seconds_for(timed, purse)
    return min(runs, timed)


def _count(stage: int, runs: float) -> int:
    known = STAGES[stage]
    wanted = max(known.probes * runs**MORE_PROBES, known.share * runs)  # no probe is longer than the run
    return 2 * max(1, int(wanted / 2)) if stage == len(STAGES) - 1 else max(2, round(wanted))


def _shares(runs: float, is_contested: bool) -> list[float]:
    """Only long pairs can unseat a set-up that may have been tuned at full length, so they get more."""
    *searching, pairs = (stage.share for stage in STAGES)
    if is_contested:
        pairs = max(pairs, min(CONTESTED_SHARE, _count(len(searching), runs) / runs))
    return [*((1 - pairs) * share / sum(searching) for share in searching), pairs]


def searching_share(purse: Purse, spent: float, is_contested: bool) -> float:
    """Of what is left, the share that is not kept for the pairs."""
    left = runs_left(purse)
    return max(0, 1 - _shares(spent + left, is_contested)[-1] * (spent + left) / left) if left > 0 else 0


def allowance(
    purse: Purse, spent: float, first: int, least_probes: int = 0, is_contested: bool = False
) -> Allowance | None:
    """For the next round, from stage `first` on. `spent` is in real runs. None where no probe can be had."""
    runs = spent + runs_left(purse)
    if runs <= spent:
        return None
    progress, end = spent / runs, 0.0
    for at, planned in enumerate(_shares(runs, is_contested)):
        end += planned
        is_last = at == len(STAGES) - 1
        # A run that is extended joins the table where its spending has brought it.
        if at < first or (end - progress < planned / 2 and not is_last):
            continue
        share = 1 if is_last else (end - progress) / (1 - progress)
        count = _count(at, runs if is_last else runs * planned / STAGES[at].share)
        if runs >= EVEN_ROUND and not (is_last and is_contested):
            count = EVEN_ROUND * max(1, round(count / EVEN_ROUND))
        fills_lanes = runs >= FILLS_FROM_RUNS and purse.profile.lanes > 1 and not is_last
        if fills_lanes:  # a lane more then costs far less than a run more
            count = max(count, WIDE_ROUND)
        if found := fitted(purse, at, count if is_last else max(count, least_probes), share):
            return replace(found, fills_lanes=fills_lanes)
    return None


def fitted(purse: Purse, stage: int, count: int, share: float) -> Allowance | None:
    """As many of these probes as fit in this share of the purse, and as long as they can be."""
    real, in_pairs = purse.profile.steps, stage == len(STAGES) - 1
    assert real

    def fits(probes: int, steps: int) -> bool:
        if probes * steps > share * purse.steps + 1e-6:
            return False
        return purse.affords(_stand_ins(probes, steps, probes // 2 if in_pairs else 1), share)

    shortest = min(FEWEST_STEPS, real)
    probes = next((n for n in range(count, 1, -1 - in_pairs) if fits(n, shortest)), 0)
    if not probes:
        return None
    longest = int(min(real, (share * purse.steps + 1e-6) / probes))
    lengths = range(shortest, longest + 1)
    if not fits(probes, longest):
        longest = lengths[max(0, bisect_left(lengths, True, key=lambda steps: not fits(probes, steps)) - 1)]
    return Allowance(stage, probes, longest, share)
