"""Held-out quality first. Among those within noise of the best, four other things decide."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from optadvisor.catalog.priors import prior
from optadvisor.evidence.behavior import Behavior
from optadvisor.evidence.pairs import sample_noise
from optadvisor.forecast.costs import step_cost
from optadvisor.guide.content import Criterion
from optadvisor.guide.tree import consult
from optadvisor.request import Priority, Request
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import Observation
from optadvisor.verdict.standings import Standing, decisive_fidelity, standings

ENOUGH_TO_MATTER = 0.005  # a share of the score
PRIOR_SHARE = 0.1  # of each penalty: a valley in two dimensions says little about the user's model
NEUTRAL = 0.5
BEHAVIOR_PENALTY: dict[Behavior, float] = {
    "asymptotic": 0.0,
    "start-dependent": 0.4,
    "mixed": 0.7,
    "oscillating": 0.8,
    "stalled": 1.0,
    "diverged": 1.0,
}


@dataclass(frozen=True)
class Emphasis:
    band: float  # how many times the noise a candidate may trail the best and still be in the running
    quality: float
    weights: Mapping[Criterion, float]


EMPHASES: dict[Priority, Emphasis] = {
    "balanced": Emphasis(1, 1, {"auc": 1, "behavior": 1, "robustness": 0.7, "cost": 0.5}),
    "speed": Emphasis(4, 1, {"auc": 4, "behavior": 0.5, "robustness": 0.3, "cost": 3}),
    "stability": Emphasis(4, 1, {"auc": 0.3, "behavior": 4, "robustness": 4, "cost": 0.3}),
    "quality": Emphasis(1, 6, {"auc": 1, "behavior": 1, "robustness": 0.7, "cost": 0.2}),
}


@dataclass(frozen=True)
class Ranking:
    finalists: tuple[Standing, ...]  # best first; the user's own set-up is not among them
    tied: tuple[Standing, ...]  # those within the band, the leader first
    decided_by: Criterion | None = None  # what put the leader ahead of the best held-out score

    @property
    def leader(self) -> Standing | None:
        return self.finalists[0] if self.finalists else None


def rank(observations: Sequence[Observation], request: Request, profile: Profile) -> Ranking:
    decisive = decisive_fidelity(observations)
    finalists = sorted(
        (
            standing
            for standing in standings(observations, profile.noiseless).values()
            if standing.best.fidelity == decisive and standing.best.score < math.inf
            if not standing.best.settings.is_baseline
        ),
        key=lambda standing: (standing.best.score, standing.optimizer),
    )
    if not finalists:
        return Ranking((), ())
    emphasis, best = EMPHASES[request.priority], finalists[0]
    trailing = {entry.optimizer: _trailing(entry.best, best.best) / emphasis.band for entry in finalists}
    tied = [entry for entry in finalists if trailing[entry.optimizer] <= 1]
    guide_weights = consult(request.answers).weights
    penalties = {
        name: {
            criterion: value * emphasis.weights[criterion] * guide_weights[criterion]
            for criterion, value in own.items()
        }
        for name, own in _penalties(tied, profile).items()
    }
    tied.sort(
        key=lambda entry: (
            emphasis.quality * trailing[entry.optimizer] + sum(penalties[entry.optimizer].values())
        )
    )
    ours, theirs = penalties[tied[0].optimizer], penalties[best.optimizer]
    decided_by = (
        None if tied[0] is best else max(ours, key=lambda criterion: theirs[criterion] - ours[criterion])
    )
    others = [entry for entry in finalists if trailing[entry.optimizer] > 1]
    return Ranking((*tied, *others), tuple(tied), decided_by)


def _trailing(entry: Observation, best: Observation) -> float:
    """How far behind the best it is, in units of the noise, or of what matters if that is more."""
    noise = sample_noise([entry.outcome.fold_scores], [best.outcome.fold_scores])
    return (entry.score - best.score) / max(noise, ENOUGH_TO_MATTER * abs(best.score), 1e-12)


def auc_excess(area: float, least_area: float, runs: Sequence[Observation]) -> float:
    """How much more area lies above the lowest loss, as a share. A shift of the loss does not change it."""
    floor = min(min(run.outcome.losses) for run in runs) * runs[0].trial.steps
    return (area - least_area) / max(area - floor, 1e-300)


def _penalties(tied: Sequence[Standing], profile: Profile) -> dict[str, dict[Criterion, float]]:
    """Each from 0 to 1."""
    least_area = min(entry.auc for entry in tied)
    cheapest = min(step_cost(entry.optimizer, profile) for entry in tied)
    penalties = {}
    for entry in tied:
        known = prior(entry.optimizer)
        measured: dict[Criterion, float] = {
            "auc": min(1, 3 * auc_excess(entry.auc, least_area, [other.best for other in tied])),
            "behavior": BEHAVIOR_PENALTY[entry.finding.behavior],
            "robustness": NEUTRAL if entry.robustness is None else max(0, 1 - entry.robustness / 1.5),
        }
        blended: dict[Criterion, float] = {
            criterion: (1 - PRIOR_SHARE) * value
            + PRIOR_SHARE * (getattr(known, criterion) if known else NEUTRAL)
            for criterion, value in measured.items()
        }
        blended["cost"] = min(1, math.log2(step_cost(entry.optimizer, profile) / cheapest))
        penalties[entry.optimizer] = blended
    return penalties
