"""Among candidates that the forecast cannot tell apart, four other things decide."""

import math
from collections.abc import Mapping, Sequence

from optadvisor.catalog.priors import prior
from optadvisor.evidence.behavior import Behavior
from optadvisor.forecast.costs import step_cost
from optadvisor.guide.content import Criterion
from optadvisor.guide.tree import consult
from optadvisor.request import Priority, Request
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import Observation
from optadvisor.verdict.result import Tie
from optadvisor.verdict.standings import Standing, at, best_of

PRIOR_SHARE = 0.1  # of each penalty: a valley in two dimensions says little about the user's model
EMPHASIS = 4  # a priority multiplies what it cares for by this, and the band of near-equals too
CARES_FOR: dict[Priority, tuple[Criterion, ...]] = {
    "balanced": (),
    "quality": (),
    "speed": ("auc", "cost"),
    "stability": ("behavior", "robustness"),
}
STEADIEST_FIRST: tuple[Behavior, ...] = (
    "asymptotic",
    "start-dependent",
    "mixed",
    "oscillating",
    "stalled",
    "diverged",
)
NEUTRAL = 0.5  # the penalty for what was not measured

Penalties = dict[str, dict[Criterion, float]]


def band(priority: Priority) -> float:
    """How many times the least gain that matters a candidate may trail the best, and be its near-equal."""
    return EMPHASIS if CARES_FOR[priority] else 1 / EMPHASIS if priority == "quality" else 1


def break_tie(
    trailing: Mapping[str, float], standings: Mapping[str, Standing], request: Request, profile: Profile
) -> Tie:
    """`trailing` has each near-equal's distance behind the best forecast, as a share of the band."""
    best = min(trailing, key=lambda name: trailing[name])
    tied = side_by_side([standings[name] for name in trailing])
    weights = {
        criterion: weight * (EMPHASIS if criterion in CARES_FOR[request.priority] else 1)
        for criterion, weight in consult(request.answers).weights.items()
    }

    def ranked(prior_share: float) -> tuple[list[str], Penalties]:
        weighted = {
            name: {criterion: weights[criterion] * value for criterion, value in own.items()}
            for name, own in penalties(tied, profile, prior_share).items()
        }
        return sorted(trailing, key=lambda name: trailing[name] + sum(weighted[name].values())), weighted

    order, weighted = ranked(PRIOR_SHARE)
    ours, theirs = weighted[order[0]], weighted[best]
    return Tie(
        among=order,
        best_forecast=best,
        decided_by=None if order[0] == best else max(ours, key=lambda name: theirs[name] - ours[name]),
        used_rosenbrock=ranked(0)[0][0] != order[0],
    )


def side_by_side(entries: Sequence[Standing]) -> list[Standing]:
    """Each at the longest probes that all of them ended well in, if there are any."""
    seen = entries[0].everything
    reached = [
        {
            run.fidelity
            for run in seen
            if run.optimizer == entry.optimizer and run.purpose == "search" and run.score < math.inf
        }
        for entry in entries
    ]
    if shared := set.intersection(*reached):
        return [
            Standing(best_of(at(seen, max(shared), entry.optimizer)), seen, entry.noiseless)
            for entry in entries
        ]
    return list(entries)


def _auc_excess(area: float, least_area: float, runs: Sequence[Observation]) -> float:
    """How much more area lies above the lowest loss, as a share. A shift of the loss does not change it."""
    floor = min(min(run.outcome.losses) for run in runs) * runs[0].trial.steps
    return (area - least_area) / max(area - floor, 1e-300)


def penalties(tied: Sequence[Standing], profile: Profile, prior_share: float = 0) -> Penalties:
    """Each from 0 to 1."""
    runs = [entry.best for entry in tied]
    is_comparable = len({run.fidelity for run in runs}) == 1 and all(run.outcome.losses for run in runs)
    cheapest = min(step_cost(entry.optimizer, profile) for entry in tied)
    found: Penalties = {}
    for entry in tied:
        known, finding = prior(entry.optimizer), entry.finding
        excess = _auc_excess(entry.auc, min(other.auc for other in tied), runs) if is_comparable else 0
        measured: dict[Criterion, float] = {
            "auc": min(1, 3 * excess),
            "behavior": 0 if finding.too_few_points else min(1, STEADIEST_FIRST.index(finding.behavior) / 4),
            "robustness": NEUTRAL if entry.robustness is None else max(0, 1 - entry.robustness / 1.5),
        }
        found[entry.optimizer] = {
            criterion: (1 - prior_share) * value
            + prior_share * (getattr(known, criterion) if known else NEUTRAL)
            for criterion, value in measured.items()
        }
        found[entry.optimizer]["cost"] = min(1, math.log2(step_cost(entry.optimizer, profile) / cheapest))
    return found
