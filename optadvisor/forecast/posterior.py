"""The probes so far become a distribution of the score at any point.

Each particle is one explanation of the probes: a mix of the prior's surfaces, a unit, and a shift along the rate
axis for every optimizer. A Gaussian process takes up what a particle leaves unexplained.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from optadvisor.forecast.analogues import SHORTEST, Curves
from optadvisor.forecast.kernel import Sites, covariance
from optadvisor.forecast.points import Arm, Indices, Point, Points
from optadvisor.forecast.prior import LINES, RATE_STEP, Belief, Prior
from optadvisor.forecast.scale import Array

PARTICLES = 256  # enough to hold a chance to about 0.02
SHIFTS = np.arange(-40, 41) * RATE_STEP  # five decades on each side
ROUGH_STRIDE = 3
ROUGHNESS = 2.0 ** np.arange(-1, 3)  # sizes of the residual, where the usual one is 1
CEILING = 3  # units behind the best at one length. Worse than that, or diverged, all counts alike
OTHER_SEED = math.log(2)  # how much worse one untrained model may be than another
OPEN_MIND = 4  # degrees of freedom of the priors on rates and units: few, so that probes can overrule them


@dataclass(frozen=True)
class Evidence:
    arms: Sequence[Arm]
    points: Points
    values: Array  # warped scores; infinite where the probe diverged
    untrained: float | None
    belief: Belief
    centre: float  # where the good rates are expected
    centre_spread: float
    log_epochs: float | None  # of the real run


@dataclass(frozen=True)
class Prediction:
    """Warped scores at some points. The particles' means differ, and a residual lies around each."""

    means: Array  # point, particle
    sites: Sites
    explained: Array  # point, observation: the part of the residual's covariance that the probes remove

    @cached_property
    def mean(self) -> Array:
        return self.means.mean(1)

    def take(self, indices: Indices) -> "Prediction":
        return Prediction(self.means[indices], self.sites.take(indices), self.explained[indices])


def unit_of(values: Array) -> float:
    """Half the way from the best of these to a poor one."""
    return float(np.percentile(values, 70) - values.min()) / 2


def _log_student(deviations: Array) -> Array:
    return -(OPEN_MIND + 1) / 2 * np.log1p(np.square(deviations) / OPEN_MIND)


def _weights(logs: Array, axis: int | None = None) -> Array:
    weights = np.exp(logs - logs.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def _resampled(weights: Array, count: int) -> Indices:
    """Places in the flattened weights, each about as often as its share."""
    shares = weights.cumsum()
    return np.searchsorted(shares, shares[-1] * (np.arange(count) + 0.5) / count)


class Posterior:
    def __init__(self, prior: Prior, evidence: Evidence) -> None:
        self.prior, self.evidence, self._fit = prior, evidence, prior.fit
        self._random = np.random.default_rng(0)  # the same probes always give the same forecast
        arms = evidence.arms
        self._lines = np.array([arm.line for arm in arms])
        self._has_rate = np.array([arm.has_rate for arm in arms])
        self._strangeness = np.array([arm.strangeness for arm in arms])
        self._shifts = evidence.centre + SHIFTS
        self._offsets = np.zeros(len(arms), dtype=np.intp)  # of each arm's shift from the common one

        has_untrained = evidence.untrained is not None
        self._points = evidence.points + Points([Point(0, 0, 0, SHORTEST, seed=-2)] * has_untrained)
        self._is_trained = np.arange(len(self._points)) < len(evidence.points)
        self._raw = np.append(evidence.values, [evidence.untrained or 0] * has_untrained)
        # Only too high a rate can do harm, so no explanation may put such a probe below the good rates.
        least = np.where(self._did_harm(), 0, -np.inf)[:, None]
        self._surfaces = self._curves(self._points).each(self._shifts, least)  # observation, shift, surface
        self._surfaces[~self._is_trained] = prior.untrained

        finite = evidence.values[np.isfinite(evidence.values)]
        if evidence.untrained is not None:  # how far a probe blew up says nothing of the unit
            finite = np.minimum(finite, evidence.untrained + OTHER_SEED)
        self._least_unit = unit_of(finite) if len(finite) > 2 else 0
        unit = max(
            self._least_unit, math.exp(np.exp(evidence.belief.log_weights) @ evidence.belief.log_units)
        )
        # The ceiling and the kernel depend on the unit and the shifts, so a rough pass comes first.
        shifts = np.arange(len(SHIFTS))
        for stride, particles in ((ROUGH_STRIDE, PARTICLES // 4), (1, PARTICLES)):
            self._prepare(unit)
            log_units = math.log(unit) + stride * RATE_STEP * np.arange(-3, 4)
            self._draw_particles(shifts[::stride], log_units, particles)
            self._draw_offsets()
            unit = math.exp(np.log(self.units).mean())
            shifts = shifts[max(0, self._common.min() - 2 * stride) : self._common.max() + 2 * stride + 1]

    def _did_harm(self) -> NDArray[np.bool_]:
        """Which probes ended behind the untrained model for their rate, and not for their seed's first weights."""
        points, raw, untrained = self._points, self._raw, self.evidence.untrained
        if untrained is None:
            return np.isinf(raw)
        # The untrained model was scored on the first probe's seed alone.
        margin = np.where(points.seed == points.seed[0], self._fit.spread.noise, OTHER_SEED)
        bore_more = (points.arm[:, None] == points.arm) & (points.rate[:, None] < points.rate)
        bore_more &= (points.length[:, None] <= points.length) & (raw < untrained)
        return np.isinf(raw) | ((raw > untrained + margin) & ~bore_more.any(1))

    def _curves(self, points: Points) -> Curves:
        lines, has_rate = self._lines[points.arm], self._has_rate[points.arm]
        return Curves(self.prior.surfaces, points, lines, self._fit.spread.carry, has_rate)

    def _prepare(self, unit: float) -> None:
        points, raw = self._points, self._raw
        is_peer = (points.length[None] <= points.length[:, None]) & (
            points.data[None] <= points.data[:, None]
        )
        is_peer &= (points.data[None] < 0) == (points.data[:, None] < 0)
        # However badly all its peers ended, a probe is measured against the untrained model too.
        is_peer[~self._is_trained] = is_peer[:, ~self._is_trained] = True
        best = np.where(is_peer, raw, np.inf).min(1, initial=np.inf)
        best = np.where(np.isfinite(best), best, min(raw[np.isfinite(raw)], default=0))
        # The user is told what their own set-up would score, however bad that is.
        is_told = (points.is_twin > 0) & np.isfinite(raw)
        values = np.where(is_told, raw, np.minimum(raw, best + CEILING * max(unit, self._least_unit)))
        self.level = float(values.min()) if len(values) else 0.0
        self._values = values - self.level
        progress = (math.inf if self.evidence.untrained is None else self.evidence.untrained - best) / unit
        self.sites = self._sites(points, (values - best) / unit, np.where(self._is_trained, progress, np.nan))
        within = covariance(self._fit.spread, self.sites, self.sites)
        # A resumed or extended run may hold one trial twice.
        self._whiten = np.linalg.inv(np.linalg.cholesky(within + 1e-6 * np.eye(len(points))))

    def _sites(self, points: Points, trailing: Array, progress: Array) -> Sites:
        arm = points.arm
        rate = points.rate - RATE_STEP * self._offsets[arm]
        epochs = np.maximum(0, (self.evidence.log_epochs or 0) + points.length - points.data)
        return Sites(points, self._lines[arm], self._strangeness[arm], rate, trailing, progress, epochs)

    def _draw_particles(self, shifts: Indices, log_units: Array, particles: int) -> None:
        """From every combination of common shift, roughness, analogue and unit, at the arms' likeliest offsets."""
        fit, evidence, count = self._fit, self.evidence, len(self._points)
        belief, inverse = evidence.belief, np.exp(-log_units)
        own = np.clip(shifts[:, None] + self._offsets[self._points.arm], 0, len(SHIFTS) - 1)
        surfaces = self._whiten @ self._surfaces[np.arange(count), own]  # shift, observation, surface
        ours, theirs = self._whiten @ self._values, surfaces @ belief.centres.T
        # Along these directions of the mix, the probes' evidence comes apart into independent pieces.
        free = surfaces @ belief.root
        strengths, directions = np.linalg.eigh(free.mT @ free)
        pulls = (free @ directions).mT
        our_pull, their_pull = pulls @ ours, pulls @ theirs
        variances = np.square(ROUGHNESS)[:, None]
        gains = 1 / (variances + strengths[:, None])  # shift, roughness, direction
        our_square = ours @ ours - (gains * np.square(our_pull)[:, None]).sum(2, keepdims=True)
        product = (ours @ theirs)[:, None] - (gains * our_pull[:, None]) @ their_pull
        their_square = np.square(theirs).sum(1)[:, None] - gains @ np.square(their_pull)
        misfit = (our_square[..., None] * inverse - 2 * product[..., None]) * inverse + their_square[
            ..., None
        ]

        logs = np.log(gains * variances).sum(2) / 2 - max(count - 1, 0) * np.log(ROUGHNESS)
        logs += _log_student(np.log(ROUGHNESS) / fit.roughness_spread)
        placed = _log_student((SHIFTS[shifts, None] - belief.shifts) / evidence.centre_spread)
        logs = (logs[..., None] + (placed + belief.log_weights)[:, None])[..., None]
        logs = logs - misfit / (2 * variances[..., None]) - max(count - 1, 0) * log_units
        logs += _log_student((log_units - belief.log_units[:, None]) / fit.log_unit_spread)
        # In pairs that stray in opposite ways, so that chance does not move their mean.
        chosen = _resampled(_weights(logs), particles // 2).repeat(2)
        shift, rough, analogue, unit = np.unravel_index(chosen, logs.shape)
        pull = our_pull[shift] * inverse[unit, None] - their_pull[shift, :, analogue]
        strays = self._random.standard_normal((particles // 2, 1, pull.shape[1])) * [[1], [-1]]
        strays = strays.reshape(pull.shape) * np.sqrt(gains[shift, rough] * variances[rough])
        along = np.einsum("pij,pj->pi", directions[shift], gains[shift, rough] * pull + strays)
        self._mixes = belief.centres[analogue] + along @ belief.root.T
        self._common, self.units, self._roughness = shifts[shift], np.exp(log_units[unit]), ROUGHNESS[rough]

    def _draw_offsets(self) -> None:
        """Each arm's own shift in turn, given all else about each particle."""
        self._own = np.clip(self._common + self._offsets[:, None], 0, len(SHIFTS) - 1)  # arm, particle
        rows, particles = np.arange(len(self._points)), np.arange(len(self.units))
        curves = self._mixes @ self._surfaces.mT  # observation, particle, shift
        fitted = curves[rows[:, None], particles, self._own[self._points.arm]]
        self.residuals = self._values[:, None] / self.units - fitted  # observation, particle
        precision = self._whiten.T @ self._whiten
        apart = abs(np.arange(len(SHIFTS)) - self._common[:, None])
        for at, arm in enumerate(self.evidence.arms):
            spread = math.hypot(arm.rate_spread or 0, self._fit.rate_spreads.get(LINES[arm.line], 0))
            if not spread:  # the mix says where its rates lie
                continue
            logs = _log_student(np.arange(len(SHIFTS)) * RATE_STEP / spread)[apart]  # particle, shift
            own = rows[(self._points.arm == at) & self._is_trained]
            moves = curves[own] - fitted[own, :, None]
            pull = np.tensordot(precision[np.ix_(own, own)], moves, 1) / 2
            logs += (moves * ((precision[own] @ self.residuals)[..., None] - pull)).sum(0) / np.square(
                self._roughness[:, None]
            )
            chances = self._random.permutation((particles + 0.5) / len(particles))
            self._own[at] = (_weights(logs, 1).cumsum(1) < chances[:, None]).sum(1)
            self.residuals[own] -= moves[:, particles, self._own[at]]
            self._offsets[at] = np.sort(self._own[at] - self._common)[len(particles) // 2]

    def shifts(self, arm: int) -> Array:
        """Where each particle has the arm's good rates, in probes of an eighth of the run."""
        return self._shifts[self._own[arm]]

    @cached_property
    def shift_ranges(self) -> Array:
        """For each arm, an 80% interval of those."""
        return np.quantile(self._shifts[self._own], [0.1, 0.9], axis=1).T

    @cached_property
    def _residual_sizes(self) -> Array:
        return self.units * self._roughness

    def predict(self, points: Points) -> Prediction:
        theirs, lowest = self._curves(points).mixed(self._mixes, self._shifts[self._own[points.arm]])
        progress = np.where(points.length < 0, self._mixes.mean(0) @ self.prior.untrained - lowest, np.inf)
        sites = self._sites(points, self._trailing(points, theirs.mean(1) - lowest), progress)
        explained = covariance(self._fit.spread, sites, self.sites) @ self._whiten.T
        means = self.level + self.units * (theirs + explained @ (self._whiten @ self.residuals))
        return Prediction(means, sites, explained)

    def _trailing(self, points: Points, trailing: Array) -> Array:
        """As the analogues have it, or as it was seen at that very point, or in its longest twin."""
        if len(self._points):
            apart = abs(points.table[:, None, :5] - self._points.table[None, :, :5])
            apart[..., 2] /= 1 + points.shrink[:, None]
            apart = apart.sum(2)
            if len(twins := np.flatnonzero(self._points.is_twin)):
                longest = twins[self._points.length[twins].argmax()]
                trailing = np.where(points.is_twin, self.sites.trailing[longest], trailing)
            trailing = np.where(apart.min(1) < 0.05, self.sites.trailing[apart.argmin(1)], trailing)
        return trailing

    def _residual_covariance(self, one: Prediction, other: Prediction) -> Array:
        return covariance(self._fit.spread, one.sites, other.sites) - one.explained @ other.explained.T

    def covariance(self, one: Prediction, other: Prediction) -> Array:
        between = (one.means - one.mean[:, None]) @ (other.means - other.mean[:, None]).T / PARTICLES
        return between + np.square(self._residual_sizes).mean() * self._residual_covariance(one, other)

    def variance(self, some: Prediction) -> Array:
        residual = covariance(self._fit.spread, some.sites) - np.square(some.explained).sum(1)
        return some.means.var(1) + np.square(self._residual_sizes).mean() * residual

    def draws(self, some: Prediction, repeats: int = 4) -> Array:
        """Joint draws: point, draw."""
        variances, directions = np.linalg.eigh(self._residual_covariance(some, some))
        root = (directions * np.sqrt(np.maximum(variances, 0))) @ directions.T
        half = np.random.default_rng(0).standard_normal((len(root), repeats * PARTICLES // 2))
        noise = root @ np.concatenate([half, -half], axis=1)
        return np.tile(some.means, repeats) + np.tile(self._residual_sizes, repeats) * noise
