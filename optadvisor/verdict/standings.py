"""Observations become the evidence for each optimizer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from optadvisor.evidence.auc import auc
from optadvisor.evidence.behavior import Finding, classify
from optadvisor.evidence.rates import Point, by_rate, safe_range
from optadvisor.trials.observation import Fidelity, Observation
from optadvisor.trials.values import Settings

HIGH_RATE_SHARE = 0.6  # of a probe; later, its decaying rate hides oscillation
MOST_PEERS = 8
ALIKE_TIMESCALES = 50  # a factor; past it, two probes lie on different curves of score against rate
# A rate does "about as well" within this share of the best score, or of the way from the untrained score.
NEAR_BEST, NEAR_BEST_OF_FALL = 0.02, 0.01


def at(
    observations: Sequence[Observation], fidelity: Fidelity, optimizer: str | None = None
) -> list[Observation]:
    return [
        seen
        for seen in observations
        if seen.fidelity == fidelity and seen.purpose == "search" and optimizer in (None, seen.optimizer)
    ]


def best_of(observations: Sequence[Observation]) -> Observation:
    return min(observations, key=lambda seen: (seen.merit, seen.outcome.status == "failed", seen.settings.lr))


def rate_points(observations: Sequence[Observation]) -> list[Point]:
    """The scores of the probes that differ from the best one only in the rate and, mildly, the decay."""
    best = best_of(observations).settings
    return by_rate((seen.settings.lr, seen.merit) for seen in observations if _is_alike(seen.settings, best))


def _is_alike(one: Settings, other: Settings) -> bool:
    weaker, stronger = sorted(settings.lr * settings.weight_decay for settings in (one, other))
    decays_alike = one.weight_decay == other.weight_decay or stronger <= ALIKE_TIMESCALES * weaker
    return decays_alike and one.changed(lr=0, weight_decay=0) == other.changed(lr=0, weight_decay=0)


def untrained_score(observations: Sequence[Observation]) -> float | None:
    return next(
        (seen.score for seen in observations if seen.trial.steps == 0 and seen.score < math.inf), None
    )


@dataclass(frozen=True)
class Standing:
    """One set-up's probe, seen among all the run's observations."""

    best: Observation
    everything: Sequence[Observation]
    noiseless: bool  # every step sees the same batch

    @property
    def optimizer(self) -> str:
        return self.best.optimizer

    @cached_property
    def auc(self) -> float:
        return float(auc(self.best.outcome.losses))

    @cached_property
    def finding(self) -> Finding:
        return behavior_of([self.best], self.everything, self.noiseless)

    @cached_property
    def line(self) -> list[Observation]:
        """The longest probes that tried three rates, or else those that tried the most."""
        own = [seen for seen in self.everything if seen.optimizer == self.optimizer and seen.trial.steps]
        lines = [at(own, fidelity) for fidelity in dict.fromkeys(seen.fidelity for seen in own)]
        lines = [line for line in lines if line and best_of(line).score < math.inf]
        return max(lines, default=[], key=lambda line: (min(len(rate_points(line)), 3), line[0].fidelity))

    @cached_property
    def rates(self) -> list[Point]:
        return rate_points(self.line) if self.line else []

    @cached_property
    def safe_factors(self) -> tuple[float, float] | None:
        if len(self.rates) < 2:
            return None
        lowest = min(score for _, score in self.rates)
        untrained = untrained_score(self.everything)
        # A loss that starts absurdly high, as on raw scales, says nothing of what a small difference is.
        fall = 0.0 if untrained is None else min(untrained - lowest, 10 * abs(lowest) + 1)
        return safe_range(self.rates, max(NEAR_BEST * abs(lowest), NEAR_BEST_OF_FALL * fall))

    @property
    def robustness(self) -> float | None:
        return None if self.safe_factors is None else math.log10(self.safe_factors[1] / self.safe_factors[0])


def behavior_of(runs: Sequence[Observation], everything: Sequence[Observation], noiseless: bool) -> Finding:
    """`runs` are one set-up on different seeds. The best other runs on the same batches reveal their noise."""
    peers = []
    for run in runs:
        alike = [
            seen
            for seen in everything
            if seen is not run and seen.outcome.status == "ok"
            if (seen.fidelity, seen.trial.seed) == (run.fidelity, run.trial.seed)
        ]
        peers.append(
            [seen.outcome.losses for seen in sorted(alike, key=lambda seen: seen.score)[:MOST_PEERS]]
        )
    curves = [(*run.outcome.losses, *([] if run.outcome.status == "ok" else [math.nan])) for run in runs]
    return classify(curves, peers, high_rate_share=HIGH_RATE_SHARE, noiseless=noiseless)


def standings(observations: Sequence[Observation], noiseless: bool) -> dict[str, Standing]:
    """Each optimizer's best among its longest search probes that ended well, on all the data if it can be."""
    own: dict[str, list[Observation]] = {}
    for seen in observations:
        if seen.purpose == "search":
            own.setdefault(seen.optimizer, []).append(seen)
    reached = {
        name: max((seen.score < math.inf, seen.fidelity) for seen in runs)[1] for name, runs in own.items()
    }
    return {name: Standing(best_of(at(own[name], reached[name])), observations, noiseless) for name in own}
