"""The three things that the user could do, each with its forecast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from optadvisor.forecast.costs import peak_bytes
from optadvisor.forecast.forecaster import Contest
from optadvisor.forecast.points import Point
from optadvisor.forecast.prior import HALVINGS
from optadvisor.forecast.scale import Array
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import Fidelity, Observation
from optadvisor.verdict.choice import GAIN_NEEDED
from optadvisor.verdict.clock import Clock
from optadvisor.verdict.judgement import Judgement
from optadvisor.verdict.recommendation import probed, recommendation_of
from optadvisor.verdict.result import Forecast, Interval, Option, OptionId

EIGHTY_PERCENT = (0.1, 0.5, 0.9)


def interval(draws: Array, profile: Profile) -> Interval:
    low, score, high = np.quantile(-draws if profile.maximize else draws, EIGHTY_PERCENT)
    return Interval(score=float(f"{score:.5g}"), low=float(f"{low:.5g}"), high=float(f"{high:.5g}"))


def forecast_of(contest: Contest, profile: Profile) -> Forecast:
    baseline = interval(contest.theirs, profile)
    return Forecast(
        **dict(interval(contest.ours, profile)), baseline=baseline, chance_better=_chance(contest)
    )


def _chance(contest: Contest) -> float:
    return min(max(round(contest.chance(), 2), 0.01), 0.99)  # no model earns more trust than that


def peak_of(optimizer: str, observations: Sequence[Observation], profile: Profile) -> int:
    own = (seen for seen in observations if seen.optimizer == optimizer and seen.trial.steps)
    return max((seen.outcome.peak_bytes or 0 for seen in own), default=0) or peak_bytes(optimizer, profile)


@dataclass(frozen=True)
class Options:
    judged: Judgement
    clock: Clock

    @cached_property
    def offered(self) -> tuple[Option, ...]:
        wanted: dict[OptionId, Point] = {"best": self.judged.recommended}
        wanted |= {"smallest-change": self._smallest_change, "fastest": self._fastest}
        offered: dict[Point, Option] = {}
        options = []
        for name, point in wanted.items():
            earlier = offered.get(point)
            options.append(
                earlier.model_copy(update={"id": name, "same_as": earlier.id})
                if earlier
                else self.option(name, point)
            )
            offered.setdefault(point, options[-1])
        return tuple(options)

    @property
    def _smallest_change(self) -> Point:
        judged, baseline = self.judged, self.judged.forecaster.baseline
        own = judged.forecaster.space.baseline.optimizer
        if judged.recommended.arm == baseline.arm and judged.recommended != baseline:
            return judged.recommended
        if not judged.has_forecast:
            return baseline if judged.profile.current else judged.points[own]
        is_likely = judged.contests[own].chance(GAIN_NEEDED) > 0.5
        return (
            judged.points[own]
            if is_likely and not judged.forecaster.is_baseline(judged.points[own])
            else baseline
        )

    @property
    def _fastest(self) -> Point:
        """The best in the baseline's time. It must be as sure as a switch, unless the user has no set-up to lose."""
        judged, forecaster = self.judged, self.judged.forecaster
        if not judged.has_forecast:
            return judged.recommended
        timed = {name: self._at_equal_time(judged.points[name]) for name in judged.rivals}
        for trial in (seen.trial for seen in judged.verified if seen.trial.steps < forecaster.space.steps):
            # Those that were verified stay as they were, or go.
            timed.pop(trial.settings.optimizer, None)
            if (pairs := judged.pairs_of(trial.settings, trial.steps)) and pairs.is_ahead:
                timed[trial.settings.optimizer] = forecaster.space.point(
                    trial.settings, Fidelity(trial.steps)
                )
        points = list(timed.values())
        bar = judged.chance_needed if judged.profile.current or judged.verdict == "keep" else 0.5
        contests = forecaster.contests(points)
        points = [point for point, contest in zip(points, contests, strict=True) if contest.chance() >= bar]
        if not points:
            return forecaster.baseline
        expected = forecaster.expected(points)
        near = [
            p
            for p, score in zip(points, expected, strict=True)
            if score - expected.min() <= GAIN_NEEDED * abs(score)
        ]
        return judged.recommended if judged.recommended in near else points[int(expected.argmin())]

    def _at_equal_time(self, point: Point) -> Point:
        """Cut to the steps that fit in the baseline's time. Nothing is known of a longer run, so none is offered."""
        forecaster, space = self.judged.forecaster, self.judged.forecaster.space
        cost = self.clock.steady_cost(space.arms[point.arm].id)
        if cost <= 1 or point.length:
            return point
        fidelity = Fidelity(max(1, round(space.steps / cost)))
        return space.point(forecaster.carried(point, fidelity), fidelity)

    def option(self, name: OptionId, point: Point) -> Option:
        judged, space, profile = self.judged, self.judged.forecaster.space, self.judged.profile
        is_baseline = judged.forecaster.is_baseline(point)
        settings = space.baseline if is_baseline else space.settings(point)
        optimizer, standing = settings.optimizer, judged.choice.standings.get(settings.optimizer)
        evidence = (
            probed(standing.best.trial) if standing and judged.has_forecast and not is_baseline else None
        )
        forecast, measured = self._forecast(point), self.clock.measured_cost(optimizer)
        seconds = self.clock.run_seconds(optimizer)
        is_sure = forecast is not None and forecast.chance_better >= judged.chance_needed
        return Option(
            id=name,
            recommendation=recommendation_of(settings, evidence, profile),
            forecast=forecast,
            is_baseline=is_baseline,
            is_proven=is_sure if point.length else not is_baseline and judged.is_proven(optimizer),
            step_cost=measured or self.clock.modelled_cost(optimizer),
            is_cost_measured=measured is not None,
            seconds=seconds and round(seconds * math.exp(point.length), 1),
            peak_bytes=peak_of(optimizer, judged.observations, profile),
        )

    def _forecast(self, point: Point) -> Forecast | None:
        judged, forecaster = self.judged, self.judged.forecaster
        if not judged.has_forecast:
            return None
        timed = self._at_equal_time(point)
        contest, in_time = forecaster.contests([point, timed])
        return forecast_of(contest, judged.profile).model_copy(
            update={
                "share_of_steps": self._share_of_steps(point, contest),
                "at_equal_time": interval(in_time.ours, judged.profile),
                "chance_better_at_equal_time": _chance(in_time),
                "equal_time_steps": round(forecaster.space.steps * math.exp(timed.length)),
            }
        )

    def _share_of_steps(self, point: Point, contest: Contest) -> float | None:
        """The shortest run, with its own schedule and at these settings, that should match the baseline's result."""
        if contest.chance() <= 0.5:
            return None
        forecaster = self.judged.forecaster
        lengths = point.length - np.arange(2 * HALVINGS) * math.log(2) / 2
        expected = forecaster.expected([point._replace(length=length) for length in lengths])
        worst = np.maximum.accumulate(expected)  # a run that overfits is best somewhere short of its end
        target = np.median(contest.theirs) + expected[0] - np.median(contest.ours)
        # Where probes have spoken, the claim stays near them.
        own = [seen for seen in forecaster.probes if forecaster.space.index[seen.optimizer] == point.arm]
        reached = [seen.trial.steps / 2 for seen in own if seen.score <= np.median(contest.theirs)]
        fewest = min(reached, default=max((seen.trial.steps for seen in own), default=0))
        share = max(math.exp(np.interp(target, worst, lengths)), fewest / forecaster.space.steps)
        return max(0.01, round(min(share, math.exp(point.length)), 2))
