"""The fixed rule that forms cohorts. It never reads a timing or the number of workers."""

import math
from collections.abc import Sequence
from itertools import groupby

from optadvisor.forecast.costs import step_cost
from optadvisor.targets.profile import Profile
from optadvisor.trials.values import Cohort, Trial

# A round is cut into about this many cohorts, to keep a cluster busy. Wide ones cost less in all.
COHORTS_A_ROUND, WIDE_COHORTS_A_ROUND = 8, 2
FEWEST_LANES = 3  # fewer do not repay the cost of batching
UNEVEN = 1.4  # how much wider than an even cut's a cohort may be
FEWEST_HELD_OUT_BATCHES = 6
CHEAP_STEP = 2e8  # floating-point operations


def held_out_batches(profile: Profile) -> int:
    """The same for every probe of a run. Scoring takes about a twentieth of the time, unless it is cheap."""
    assert profile.steps
    if profile.noiseless and profile.held_out == "upcoming":
        return 1
    wanted = profile.steps * profile.loop.accumulate // (4 if profile.work.model < CHEAP_STEP else 50)
    return min(profile.held_out_batches, max(FEWEST_HELD_OUT_BATCHES, wanted))


def form_cohorts(trials: Sequence[Trial], profile: Profile, *, wide: bool, folds: bool) -> list[Cohort]:
    """Longest first, so that no worker is left with a long one at the end."""
    count = WIDE_COHORTS_A_ROUND if wide or profile.device == "cuda" else COHORTS_A_ROUND
    width = min(profile.lanes, math.ceil(len(trials) / count))
    sharing: dict[object, list[Trial]] = {}
    for trial in sorted(trials, key=lambda trial: trial.settings.optimizer):
        in_lanes = profile.lanes > 0 and not trial.settings.is_baseline
        sharing.setdefault((in_lanes, trial.steps, trial.data_fraction, trial.seed), []).append(trial)

    cohorts = []
    for alike in sharing.values():
        in_lanes = profile.lanes > 0 and not alike[0].settings.is_baseline
        cohorts += [
            Cohort(
                trials=tuple(part),
                lanes=in_lanes,
                threads=profile.threads,
                held_out_batches=held_out_batches(profile),
                folds=folds and profile.own_score,
            )
            for part in _cut(alike, width if in_lanes else 1, profile.lanes)
        ]
    return sorted(
        cohorts,
        key=lambda cohort: -sum(t.steps * step_cost(t.settings.optimizer, profile) for t in cohort.trials),
    )


def _cut(trials: list[Trial], width: int, most_lanes: int) -> list[list[Trial]]:
    if min(width, len(trials)) < FEWEST_LANES:
        return [[trial] for trial in trials]
    parts = math.ceil(len(trials) / width)
    # Each optimizer in a cohort costs an update of its own, so one apiece beats an even cut.
    by_optimizer = [list(own) for _, own in groupby(trials, lambda trial: trial.settings.optimizer)]
    if len(by_optimizer) == parts and all(
        len(own) <= min(most_lanes, UNEVEN * width) for own in by_optimizer
    ):
        return by_optimizer
    return [trials[part * len(trials) // parts : (part + 1) * len(trials) // parts] for part in range(parts)]
