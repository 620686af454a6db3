"""The forecast, in the terms of a run: settings, steps and scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from optadvisor.catalog.search import search_priors
from optadvisor.forecast import prior as priors
from optadvisor.forecast.analogues import PIVOT
from optadvisor.forecast.lineup import line_up
from optadvisor.forecast.points import FRESH_SEED, Point, Points, Space
from optadvisor.forecast.posterior import OTHER_SEED, Evidence, Posterior, Prediction
from optadvisor.forecast.scale import Array, Scale
from optadvisor.request import Request
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import Fidelity, Observation
from optadvisor.trials.values import Settings

RATES_ABOVE, RATES_BELOW = 3, 4  # in logs, around the centre: as far as any best rate in the sweeps lies
UNTRIED = math.log(2)  # how far from the rates that were tried one may be recommended
QUICKENING = 2  # progress, in logs, grows at most with this power of a run's length
DECADES = 4  # of size beyond the analogues', over which the law of rates becomes half as sure
STRONGEST_DECAY = 1.0  # it bounds the weights by its inverse. A stronger one gained little in the replay
STRONGEST_STEP = 0.2  # lr × decay. A step that shrinks the weights by more is no longer a decay


@dataclass(frozen=True)
class Contest:
    """Joint draws of a full-length score and of the baseline's. Lower is better."""

    ours: Array
    theirs: Array

    def chance(self, of_gain: float = 0) -> float:
        """Of a gain of this share of the baseline's score."""
        gains = self.theirs - self.ours - of_gain * abs(self.theirs)
        return float((gains > 0).mean() + (gains == 0).mean() / 2)


class Forecaster:
    def __init__(self, observations: Sequence[Observation], request: Request, profile: Profile) -> None:
        self.prior, self.profile, self.observations = priors.stored_prior(), profile, observations
        self.is_pretrained = request.answers.fine_tuning or priors.looks_pretrained(profile)
        # A trial that failed, say for lack of memory, says nothing of its settings.
        ended = [seen for seen in observations if seen.outcome.status != "failed"]
        self.probes = [seen for seen in ended if seen.trial.steps]
        names = (
            *line_up(request, profile).racing,
            *(seen.optimizer for seen in observations if seen.trial.steps),
        )
        self.space = space = Space(names, profile)
        is_signed = not profile.own_score and any(min(seen.outcome.losses, default=0) < 0 for seen in ended)
        self.scale = Scale.of((seen.score for seen in ended), profile.maximize, is_signed)
        untrained = [seen.score for seen in ended if not seen.trial.steps and seen.score < math.inf]
        self.probed = Points(
            [space.point(seen.settings, seen.fidelity, seen.trial.seed) for seen in self.probes]
        )
        self.probed.is_twin[[seen.purpose == "baseline" for seen in self.probes]] = True
        self.baseline = space.point(space.baseline)
        self.evidence = Evidence(
            space.arms,
            self.probed,
            self.scale.warp([seen.score for seen in self.probes]),
            float(self.scale.warp(untrained[0])) if untrained and self.probes else None,
            self.prior.belief(priors.traits_of(profile, self.is_pretrained)),
            *self._expected_rates(),
            priors.log_epochs(profile),
        )

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.prior, self.evidence)

    def _expected_rates(self) -> tuple[float, float]:
        """From the model's size and history, and from the rate that the user trains it with."""
        fit, profile = self.prior.fit, self.profile
        features = priors.rate_features(priors.model_size(profile), self.is_pretrained, profile.adapters)
        centre, spread = float(features @ fit.rate_law), fit.rate_spread * (1 + max(0, features[1]) / DECADES)
        if self.is_pretrained:  # the law is for the pretrained bulk, which may have a lower rate already
            centre -= math.log(max(profile.groups, key=lambda group: group.size).lr_scale)
        if not (profile.current and profile.current.like and self.space.arms[0].has_rate):
            return centre, spread
        theirs = self.baseline.rate - fit.spread.carry * PIVOT
        trust = spread**2 / (spread**2 + search_priors().own_rate_spread ** 2)
        return centre + trust * (theirs - centre), spread

    def line(
        self, arm: int, shrink: float, fidelity: Fidelity, stride: int = 1, seed: int = FRESH_SEED
    ) -> Points:
        """The arm's plausible rates. The baseline's own rate is among its arm's."""
        low, high = self.posterior.shift_ranges[arm]
        origin, step = self.baseline.rate * (arm == 0), stride * priors.RATE_STEP
        places = np.arange((low - RATES_BELOW - origin) // step, (high + RATES_ABOVE - origin) // step + 1)
        rates = origin + step * places if self.space.arms[arm].has_rate else np.zeros(1)
        if self.space.arms[arm].has_rate and rates[-1] > (limit := self._diverged_at(arm) - step):
            rates = (
                rates[rates <= limit]
                if rates[0] < limit - RATES_BELOW
                else rates - step * ((rates[-1] - limit) // step + 1)
            )
        length, data = math.log(fidelity.steps / self.space.steps), math.log(fidelity.data_fraction)
        line = Points(np.tile(Point(arm, 0, shrink, length, data, seed), (len(rates), 1)))
        line.rate[:] = rates
        return line

    @cached_property
    def _ended_well(self) -> NDArray[np.bool_]:
        """A probe that ends far behind the untrained model has diverged, though its score is finite."""
        untrained = self.evidence.untrained
        return self.evidence.values < (math.inf if untrained is None else untrained + OTHER_SEED)

    def _diverged_at(self, arm: int) -> float:
        """The lowest rate that diverged, above all that ended well."""
        own, ended_well = self.probed.arm == arm, self._ended_well
        highest = self.probed.rate[own & ended_well].max(initial=-math.inf)
        return float(self.probed.rate[own & (self.probed.rate > highest)].min(initial=math.inf))

    def grid(self, arm: int, fidelity: Fidelity, stride: int = 1, seed: int = FRESH_SEED) -> Points:
        """Those rates at each strength of decay. The user's own decay stands in for the weak one."""
        weak = self.line(arm, 0, fidelity, stride, seed)
        if arm == 0:
            weak.shrink[:] = self.baseline.shrink * np.exp(weak.rate - self.baseline.rate)
        known, grid = self.space.arms[arm], weak
        for shrink in self.space.shrinks(known, self.is_pretrained)[1:]:
            line = self.line(arm, shrink, fidelity, stride, seed)
            decay = shrink / (known.usual.lr * np.exp(line.rate) * self.space.steps)
            if shrink <= STRONGEST_STEP * fidelity.data_fraction * self.space.steps:
                grid += line.take(np.flatnonzero(decay <= STRONGEST_DECAY))
        return grid

    def choices(self, arm: int, stride: int = 1) -> Points:
        """All that might be recommended for the real run: the grid, and the variants that were tried."""
        tried = self.probed.table[(self.probed.arm == arm) & (self.probed.variant > 0)].copy()
        tried[:, 3:6] = 0, 0, FRESH_SEED
        return self.grid(arm, self.space.whole, stride) + Points(tried)

    def supported(self, points: Points) -> Points:
        """Those of one arm whose rates are near some that ended well. The rest would be guesses."""
        values, untrained = self.evidence.values, self.evidence.untrained
        ended = (self.probed.arm == points.arm[0]) & self._ended_well
        learned = ended & (values < (math.inf if untrained is None else untrained))
        good = self.probed.take(np.flatnonzero(learned if learned.any() else ended))
        if not len(good):
            return points
        lowest = (good.rate + good.length / 2).min()  # a longer run may want less, by up to the square root
        near = (points.rate <= good.rate.max() + UNTRIED) & (points.rate >= lowest - UNTRIED)
        if near.any():
            return points.take(np.flatnonzero(near))
        return Points([points[0]._replace(rate=rate, shrink=0) for rate in np.unique(good.rate)])

    def predict(self, points: Points) -> Prediction:
        return self.posterior.predict(points)

    def best(self, points: Points) -> Point:
        return points[int(self.predict(points).mean.argmin())]

    def expected(self, points: Sequence[Point]) -> Array:
        return self.scale.unwarp(self.predict(Points(points)).mean)

    def is_baseline(self, point: Point) -> bool:
        return not point.length and self.space.settings(point) == self.space.baseline

    def carried(self, point: Point, fidelity: Fidelity) -> Settings:
        """A real run's settings for a probe: as far from the probe's best rate as they are from the run's."""
        if fidelity == self.space.whole:
            return self.space.settings(point)
        real, probe = (
            self.best(self.line(point.arm, point.shrink, at)) for at in (self.space.whole, fidelity)
        )
        rate = point.rate + max(0, probe.rate - real.rate)
        return self.space.settings(probe._replace(rate=rate, variant=point.variant))

    @cached_property
    def unseen_tuning(self) -> float:
        """The share of the user's run that no probe of their set-up has shown. It may be what they tuned for."""
        twins = (self.probed.is_twin > 0) & (self.probed.data == 0)
        return bool(self.profile.current) * (1 - float(np.exp(self.probed.length[twins]).max(initial=0)))

    def contests(self, points: Sequence[Point]) -> list[Contest]:
        """Each against the baseline, widened and tilted by what it took to make replayed races come true."""
        fit, predicted = self.prior.fit, self.predict(Points([self.baseline, *points]))
        handicap, contests = fit.own_handicap * self.unseen_tuning, []
        for at, point in enumerate(points, 1):
            theirs, ours = self.posterior.draws(predicted.take(np.array([0, at])), repeats=8)
            ours = theirs if self.is_baseline(point) else ours
            ours, theirs = adjust(ours, theirs, fit.level_widening, handicap)
            theirs = np.clip(theirs, *self._default_bounds)
            ours = theirs if self.is_baseline(point) else ours
            contests.append(Contest(self.scale.unwarp(ours), self.scale.unwarp(theirs)))
        return contests

    @cached_property
    def _default_bounds(self) -> tuple[float, float]:
        """Warped. Where scores span decades the residual does too, but a default that has hardly moved in its own
        probes will not leap. A set-up of the user's own may have been tuned to, so it has no bounds."""
        untrained, probed = self.evidence.untrained, self.probed
        twins = (probed.is_twin > 0) & (probed.data == 0) & np.isfinite(self.evidence.values)
        if self.profile.current or untrained is None or not twins.any():
            return -math.inf, math.inf
        length = probed.length[twins].max()
        reached = float(self.evidence.values[twins & (probed.length == length)].min())
        progress = max(untrained - reached, self.prior.fit.spread.noise) * math.exp(-QUICKENING * length)
        return untrained - progress - OTHER_SEED, max(untrained, reached) + math.log(10)

    @cached_property
    def overfitting(self) -> float:
        """The chance that the run *overfits*: with a weak decay, and at the rate that is best for an eighth of
        the steps, it ends worse than that eighth does."""
        if priors.log_epochs(self.profile) == 0:
            return 0.0
        arm = self.space.index.get("adamw", 0)
        short = self.best(self.line(arm, 0, Fidelity(max(1, round(self.space.steps * math.exp(PIVOT))))))
        early, late = self.posterior.draws(self.predict(Points([short, short._replace(length=0)])))
        return float((late > early).mean())


def adjust(ours: Array, theirs: Array, widening: float, handicap: float) -> tuple[Array, Array]:
    """Widens the level that the two share, and takes the handicap from the gain."""
    level, gain = (theirs + ours) / 2, theirs - ours
    level, gain = level + (widening - 1) * (level - np.median(level)), gain - handicap * gain.std()
    return level - gain / 2, level + gain / 2
