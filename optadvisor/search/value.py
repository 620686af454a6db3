"""Which probes would most change the decision: those that best tell apart the settings that might be the best."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from optadvisor.forecast.forecaster import Forecaster
from optadvisor.forecast.points import Point, Points
from optadvisor.forecast.scale import Array

MOST_CONTENDERS = 48  # more take longer, and change no choice
# A probe needs this share of the likeliest one's chance of ending within this many units of its optimizer's best.
# Further off, a score says less than any smooth model thinks.
PLAUSIBLE, NEAR = 0.5, 0.15
OWN_WEIGHT = 0.3  # of finding the best settings for the user's own optimizer, beside finding the best of all


class Field:
    """The settings that might be the best at full length, and the baseline."""

    def __init__(self, forecaster: Forecaster, arms: Sequence[int]) -> None:
        self.forecaster, posterior = forecaster, forecaster.posterior
        everything = forecaster.predict(sum((forecaster.choices(arm, 2) for arm in arms), Points([])))
        arm = everything.sites.points.arm
        # The level that all settings share is uncertain too, but makes none of them a contender.
        leader = everything.take(np.array([everything.mean.argmin()]))
        variance = posterior.variance(everything) + posterior.variance(leader)
        variance -= 2 * posterior.covariance(everything, leader)[:, 0]
        order = np.argsort(everything.mean - np.sqrt(np.maximum(variance, 0)), kind="stable")
        each = [order[arm[order] == at][: MOST_CONTENDERS // (4 if at == 0 else 16)] for at in arms]
        chosen = np.unique(
            np.concatenate([order[:MOST_CONTENDERS], *each, np.array([everything.mean.argmin()])])
        )
        self.points = everything.sites.points.take(chosen) + Points([forecaster.baseline])
        self.predicted = forecaster.predict(self.points)
        self.draws = posterior.draws(self.predicted)
        self.leader = int(self.predicted.mean[:-1].argmin())

    def _chances(self, among: Array) -> Array:
        """Of each being the best of these."""
        winners = np.where(among[:, None], self.draws, np.inf).argmin(0)
        return np.bincount(winners, minlength=len(self.points)) / len(winners)

    @cached_property
    def arm_chances(self) -> Array:
        chances = self._chances(np.ones(len(self.points), dtype=bool))
        return np.bincount(self.points.arm, chances, len(self.forecaster.space.arms)).astype(np.float64)

    @cached_property
    def regret(self) -> float:
        """The share of the score that knowing everything should gain over taking the leader now."""
        scores = self.forecaster.scale.unwarp(self.draws)
        return float(
            np.mean((scores[self.leader] - scores.min(0)) / np.maximum(abs(scores[self.leader]), 1e-300))
        )

    def _questions(self) -> Array:
        """Rows of differences between contenders, each weighted by how much hangs on it."""
        count, is_own = len(self.points), self.points.arm == 0
        rows, weights = [], []
        for among, weight in ((np.ones(count, dtype=bool), 1), (is_own, OWN_WEIGHT)):
            chances = self._chances(among)
            rows.append(np.eye(count) - chances)
            weights.append(weight * chances)
        gain = self.draws[-1] - self.draws[self.leader]
        rows.append((np.eye(count)[-1] - np.eye(count)[self.leader])[None])
        weights.append(np.exp(-np.square([gain.mean() / max(gain.std(), 1e-12)]) / 8) / 2)
        differences = np.concatenate(rows)
        spreads = np.maximum((differences @ self.draws).std(1), 1e-12)
        return differences * np.sqrt(np.concatenate(weights) / spreads)[:, None]

    def most_telling(
        self, probes: Points, count: int, costs: Mapping[int, float], owed: Sequence[int], is_wide: bool
    ) -> list[Point]:
        """Chosen one at a time, each as if those before it had run. The first come from the `owed` arms.

        A wide round has more lanes to fill than there are likely settings, so it takes any that might be good.
        """
        posterior, predicted = self.forecaster.posterior, self.forecaster.predict(probes)
        variance = posterior.variance(predicted)
        told = self._questions() @ posterior.covariance(self.predicted, predicted)  # question, probe
        price = np.array([costs[arm] for arm in probes.arm])
        is_open = np.ones(len(probes), dtype=bool)
        for arm, data in set(zip(probes.arm, probes.data, strict=True)):
            alike = (probes.arm == arm) & (probes.data == data)
            behind = predicted.means[alike] - predicted.means[alike].min(0)
            chances = (behind <= NEAR * posterior.units).mean(1)
            is_open[alike] = chances > 0 if is_wide else chances >= PLAUSIBLE * chances.max()
        chosen: list[Point] = []
        known: list[Array] = []
        for turn in range(count):
            allowed = is_open & (probes.arm == owed[turn]) if turn < len(owed) else is_open
            allowed = allowed if allowed.any() else is_open
            if not allowed.any():
                break
            value = np.square(told).sum(0) / np.maximum(variance, 1e-12) / price
            at = int(np.where(allowed, value, -1).argmax())
            shared = posterior.covariance(predicted.take(np.array([at])), predicted)[0]
            shared = shared - sum(row[at] * row for row in known)
            deviation = np.sqrt(max(variance[at], 1e-12))
            known.append(shared / deviation)
            told -= np.outer(told[:, at] / deviation, known[-1])
            variance = variance - np.square(known[-1])
            is_open[at] = False
            chosen.append(probes[at])
        return chosen
