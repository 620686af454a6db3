"""The probes so far become a distribution of the score at any point.

Each particle is one explanation of the probes: an analogue, a carry, a unit, and a shift along the rate axis for
every optimizer. A Gaussian process takes up what a particle leaves unexplained.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from optadvisor.catalog.search import search_priors
from optadvisor.forecast.analogues import SHORTEST, Curves
from optadvisor.forecast.kernel import Sites, covariance
from optadvisor.forecast.points import Arm, Indices, Point, Points
from optadvisor.forecast.prior import LINES, RATE_STEP, Prior
from optadvisor.forecast.scale import Array

PARTICLES = 256  # enough to hold a chance to about 0.02
SHIFTS = np.arange(-40, 41) * RATE_STEP  # five decades on each side
TILTS = np.array([(0, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)]) * math.sqrt(5 / 4)  # in standard deviations
CEILING = 3  # units behind the best at one length. Worse than that, or diverged, all counts alike
OTHER_SEED = math.log(2)  # how much worse one untrained model may be than another
OPEN_MIND = 4  # degrees of freedom of the priors on rates and units: few, so that probes can overrule them


@dataclass(frozen=True)
class Evidence:
    arms: Sequence[Arm]
    points: Points
    values: Array  # warped scores; infinite where the probe diverged
    untrained: float | None
    resemblance: Array  # the log weight of each analogue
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


class Posterior:
    def __init__(self, prior: Prior, evidence: Evidence) -> None:
        self.prior, self.evidence, self._fit = prior, evidence, prior.fit
        self._random = np.random.default_rng(0)  # the same probes always give the same forecast
        arms = evidence.arms
        self._lines = np.array([arm.line for arm in arms])
        self._has_rate = np.array([arm.has_rate for arm in arms])
        self._strangeness = np.array([0 if arm.is_swept else search_priors().strangeness for arm in arms])
        self._tilts = TILTS * [self._fit.carry_spread, self._fit.slant_spread]
        self._shifts = evidence.centre + SHIFTS
        self._offsets = np.zeros(len(arms), dtype=np.intp)  # of each arm's shift from the common one

        has_untrained = evidence.untrained is not None
        self._points = evidence.points + Points([Point(0, 0, 0, SHORTEST, seed=-2)] * has_untrained)
        self._is_trained = np.arange(len(self._points)) < len(evidence.points)
        self._raw = np.append(evidence.values, [evidence.untrained or 0] * has_untrained)
        self._analogue_values = self._read_analogues()

        finite = evidence.values[np.isfinite(evidence.values)]
        unit = (len(finite) > 2 and unit_of(finite)) or math.exp(self._fit.log_unit)
        self._least_unit = unit
        # The ceiling and the kernel depend on the unit and the shifts, so a rough pass comes first.
        for step, particles in ((3 * RATE_STEP, PARTICLES // 4), (RATE_STEP, PARTICLES)):
            self._prepare(unit)
            self._draw_particles(math.log(unit) + step * np.arange(-3, 4), particles)
            self._draw_offsets()
            unit = math.exp(np.log(self.units).mean())

    def _read_analogues(self) -> Array:
        """Observation, analogue, tilt, shift."""
        analogues = np.arange(len(self.prior.untrained)).reshape(1, -1, 1, 1)
        values = self._curves(self._points).at(
            analogues, self._tilts[:, None, :], self._shifts[None, None, None]
        )
        # Only too high a rate can do harm, so no explanation may put such a probe below the good rates.
        did_harm = self._did_harm()
        values[did_harm] = np.minimum.accumulate(values[did_harm], axis=-1)
        values[~self._is_trained] = self.prior.untrained[:, None, None]
        return values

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
        is_peer[~self._is_trained] = True
        best = np.where(is_peer, raw, np.inf).min(1, initial=np.inf)
        best = np.where(np.isfinite(best), best, min(raw[np.isfinite(raw)], default=0))
        # The user is told what their own set-up would score, however bad that is.
        is_told = (points.is_twin > 0) & np.isfinite(raw)
        values = np.where(is_told, raw, np.minimum(raw, best + CEILING * max(unit, self._least_unit)))
        self.level = float(values.min()) if len(values) else 0.0
        self._values = values - self.level
        self.sites = self._sites(points, (values - best) / unit, self._is_trained.astype(np.float64))
        within = covariance(self._fit.spread, self.sites, self.sites)
        # A resumed or extended run may hold one trial twice.
        self._whiten = np.linalg.inv(np.linalg.cholesky(within + 1e-6 * np.eye(len(points))))

    def _sites(self, points: Points, trailing: Array, is_trained: Array) -> Sites:
        arm = points.arm
        rate = points.rate - RATE_STEP * self._offsets[arm]
        epochs = np.maximum(0, (self.evidence.log_epochs or 0) + points.length - points.data)
        return Sites(points, self._lines[arm], self._strangeness[arm], rate, trailing, is_trained, epochs)

    def _log_likelihood(self, misfit: Array) -> Array:
        tails = self._fit.spread.tails
        return -(tails + len(self._points)) / 2 * np.log1p(np.maximum(misfit, 0) / tails)

    def _draw_particles(self, log_units: Array, particles: int) -> None:
        """From every combination of analogue, tilt, common shift and unit, at the arms' likeliest offsets."""
        fit, evidence, count = self._fit, self.evidence, len(self._points)
        values = self._analogue_values.copy()
        for arm in np.flatnonzero(self._offsets):
            own = self._points.arm == arm
            values[own] = values[own].take(np.arange(len(SHIFTS)) + self._offsets[arm], axis=-1, mode="clip")
        theirs = self._whiten @ values.reshape(count, math.prod(values.shape[1:]))
        ours, inverse = self._whiten @ self._values, np.exp(-log_units)
        misfit = (ours @ ours) * inverse**2 - 2 * (ours @ theirs)[:, None] * inverse
        misfit += np.square(theirs).sum(0)[:, None]
        logs = self._log_likelihood(misfit).reshape(*values.shape[1:], -1)
        logs += _log_student((log_units - fit.log_unit) / fit.log_unit_spread) - max(count - 1, 0) * log_units
        logs += _log_student(SHIFTS / evidence.centre_spread)[:, None]
        # No analogue is right, so the best of them must not crowd out the rest: their mean is nearer than any.
        peaks = logs.max((1, 2, 3), keepdims=True)
        support = peaks + np.log(np.exp(logs - peaks).sum((1, 2, 3), keepdims=True))
        logs += evidence.resemblance[:, None, None, None] - (1 - fit.tempering) * support
        chosen = np.searchsorted(_weights(logs).cumsum(), (np.arange(particles) + 0.5) / particles)
        self.analogues, self._tilt, self._common, unit = np.unravel_index(chosen, logs.shape)
        self.units = np.exp(log_units[unit])

    def _draw_offsets(self) -> None:
        """Each arm's own shift in turn, given all else about each particle."""
        self._own = np.clip(self._common + self._offsets[:, None], 0, len(SHIFTS) - 1)  # arm, particle
        rows, particles = np.arange(len(self._points)), np.arange(len(self.units))
        fitted = self._analogue_values[rows[:, None], self.analogues, self._tilt, self._own[self._points.arm]]
        self.residuals = self._values[:, None] / self.units - fitted  # observation, particle
        precision = self._whiten.T @ self._whiten
        # Many particles share their analogue and tilt, and so their curves.
        kinds, kind = np.unique(self.analogues * len(self._tilts) + self._tilt, return_inverse=True)
        apart = np.arange(len(SHIFTS)) - self._common[:, None]
        for at, arm in enumerate(self.evidence.arms):
            spread = arm.rate_spread or self._fit.rate_spreads[LINES[arm.line]]
            logs = _log_student(np.arange(len(SHIFTS)) * RATE_STEP / spread)[abs(apart)]  # particle, shift
            own = rows[(self._points.arm == at) & self._is_trained]
            curves = self._analogue_values[own[:, None], *np.divmod(kinds, len(self._tilts))]
            if len(own):
                pull, within = precision @ self.residuals, precision[np.ix_(own, own)]
                misfit = (pull * self.residuals).sum(0) + (
                    fitted[own] * (2 * pull[own] + within @ fitted[own])
                ).sum(0)
                cross = np.matmul(
                    (pull[own] + within @ fitted[own]).T[:, None], curves.transpose(1, 0, 2)[kind]
                )
                squares = (np.tensordot(within, curves, 1) * curves).sum(0)[kind]
                logs += self._log_likelihood(misfit[:, None] - 2 * cross[:, 0] + squares)
            chances = self._random.permutation((particles + 0.5) / len(particles))
            self._own[at] = (_weights(logs, 1).cumsum(1) < chances[:, None]).sum(1)
            self.residuals[own] -= curves[:, kind, self._own[at]] - fitted[own]
            self._offsets[at] = np.sort(self._own[at] - self._common)[len(particles) // 2]

    def shifts(self, arm: int) -> Array:
        """Where each particle has the arm's good rates, in probes of an eighth of the run."""
        return self._shifts[self._own[arm]]

    @cached_property
    def shift_ranges(self) -> Array:
        """For each arm, an 80% interval of those."""
        return np.quantile(self._shifts[self._own], [0.1, 0.9], axis=1).T

    @cached_property
    def _roughness(self) -> Array:
        """The size of each particle's residual: its unit, more where the probes were rougher than most."""
        tails, count = self._fit.spread.tails, len(self._points)
        misfit = np.square(self._whiten @ self.residuals).sum(0)
        return self.units * np.sqrt((tails + misfit) / (tails + count - 2))

    def unaided(self, points: Points) -> tuple[Sites, Array]:
        """What each particle's analogue says, in its unit, before the residual corrects it."""
        curves = self._curves(points)
        theirs = curves.at(self.analogues, self._tilts[self._tilt], self._shifts[self._own[points.arm]])
        trailing = self._trailing(points, theirs.mean(1) - curves.lowest(self.analogues))
        return self._sites(points, trailing, np.ones(len(points))), theirs

    def predict(self, points: Points) -> Prediction:
        sites, theirs = self.unaided(points)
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
        return between + np.square(self._roughness).mean() * self._residual_covariance(one, other)

    def variance(self, some: Prediction) -> Array:
        residual = covariance(self._fit.spread, some.sites) - np.square(some.explained).sum(1)
        return some.means.var(1) + np.square(self._roughness).mean() * residual

    def own_variance(self, some: Prediction) -> Array:
        """Of each point's difference from the better ones among them. The level that they share drops out."""
        better = some.take(np.argsort(some.mean, kind="stable")[:8])
        shared = self.covariance(some, better).mean(1)
        return np.maximum(self.variance(some) - 2 * shared + self.covariance(better, better).mean(), 0)

    def draws(self, some: Prediction, repeats: int = 4) -> Array:
        """Joint draws: point, draw."""
        variances, directions = np.linalg.eigh(self._residual_covariance(some, some))
        root = (directions * np.sqrt(np.maximum(variances, 0))) @ directions.T
        half = np.random.default_rng(0).standard_normal((len(root), repeats * PARTICLES // 2))
        noise = root @ np.concatenate([half, -half], axis=1)
        return np.tile(some.means, repeats) + np.tile(self._roughness, repeats) * noise
