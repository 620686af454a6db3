"""Each candidate's best settings by the forecast, and the one that challenges the baseline."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from optadvisor.forecast.costs import memory_limit
from optadvisor.forecast.forecaster import UNTRIED, Forecaster
from optadvisor.forecast.lineup import line_up
from optadvisor.forecast.points import Point, Points
from optadvisor.guide.answers import Answers
from optadvisor.guide.tree import consult
from optadvisor.request import Request
from optadvisor.verdict.ranking import band, break_tie
from optadvisor.verdict.result import Tie
from optadvisor.verdict.standings import Standing, best_of, standings

GAIN_NEEDED = 0.005  # a share of the score. Less is not worth a change
# Of that gain, for a switch; and to unseat a set-up of the user's own that no probe ran at full length.
# In the replay they keep harmful switches under one in twenty.
CHANCE_NEEDED, CHANCE_TO_UNSEAT = 0.9, 0.95


@dataclass(frozen=True)
class Choice:
    forecaster: Forecaster
    request: Request

    @cached_property
    def standings(self) -> dict[str, Standing]:
        return standings(self.forecaster.observations, self.forecaster.profile.noiseless)

    @cached_property
    def too_large(self) -> set[str]:
        limit = memory_limit(self.request, self.forecaster.profile)
        return {
            seen.optimizer
            for seen in self.forecaster.observations
            if seen.trial.steps and (seen.outcome.out_of_memory or (seen.outcome.peak_bytes or 0) > limit)
        }

    @cached_property
    def _contenders(self) -> list[str]:
        """Those that had a probe end well. Before any has, those that would race first."""
        ran = [seen.optimizer for seen in self.forecaster.probes if seen.score < math.inf]
        first = line_up(self.request, self.forecaster.profile).first
        # The sweeps know nothing of what the user told the guide.
        is_guided = consult(self.request.answers).shortlist != consult(Answers()).shortlist
        return list(dict.fromkeys(ran or (first[:1] if is_guided else first)))

    @cached_property
    def points(self) -> dict[str, Point]:
        """The best settings of each of those, and of the baseline's optimizer."""
        forecaster, space = self.forecaster, self.forecaster.space
        names = dict.fromkeys((space.baseline.optimizer, *self._contenders))
        choices = {name: forecaster.supported(forecaster.choices(space.index[name])) for name in names}
        points = {name: forecaster.best(choices[name]) for name in names}
        leader = list(points)[int(forecaster.expected(list(points.values())).argmin())]
        # The search has followed up the leader. Of the others, less may be taken on trust.
        return {
            name: points[name]
            if name == leader
            else forecaster.best(self._near_its_best(name, choices[name]))
            for name in names
        }

    def _near_its_best(self, name: str, choices: Points) -> Points:
        """Those whose rate is not far above one that was the optimizer's best at some length."""
        forecaster = self.forecaster
        own = [seen for seen in forecaster.probes if seen.optimizer == name and seen.score < math.inf]
        bests = (best_of([seen for seen in own if seen.fidelity == one.fidelity]) for one in own)
        highest = max((forecaster.space.point(best.settings).rate for best in bests), default=math.inf)
        near = np.flatnonzero(choices.rate <= highest + UNTRIED)
        return choices.take(near) if len(near) else choices

    @cached_property
    def expected(self) -> dict[str, float]:
        """The score that each is ranked by. It counts the risk of a bad end, which the median would not."""
        return dict(
            zip(self.points, self.forecaster.expected(list(self.points.values())).tolist(), strict=True)
        )

    @cached_property
    def eligible(self) -> list[str]:
        """Those that may be recommended, by their forecasts."""
        profile, baseline = self.forecaster.profile, self.forecaster.space.baseline.optimizer
        allowed = {
            *line_up(self.request, profile).racing,
            *[baseline] * bool(profile.current),
        } - self.too_large
        names = [name for name in self._contenders if name in allowed]
        return sorted(names, key=lambda name: self.expected[name])

    @cached_property
    def tie(self) -> Tie | None:
        profile, own = self.forecaster.profile, self.forecaster.space.baseline.optimizer
        measured = [name for name in self.eligible if name in self.standings and self.standings[name].rates]
        if not measured or measured[0] != self.eligible[0]:
            return None
        best = self.expected[measured[0]]
        width = max(band(self.request.priority) * GAIN_NEEDED * abs(best), np.finfo(float).tiny)
        trailing = {name: (self.expected[name] - best) / width for name in measured}
        trailing = {name: behind for name, behind in trailing.items() if behind <= 1}
        if len(trailing) < 2:
            return None
        if profile.current and own in trailing and band(self.request.priority) <= 1:
            among = sorted(trailing, key=lambda name: name != own)
            return Tie(
                among=among,
                best_forecast=measured[0],
                decided_by=None if measured[0] == own else "own-optimizer",
            )
        return break_tie(trailing, self.standings, self.request, profile)

    @cached_property
    def ranked(self) -> list[str]:
        return list(dict.fromkeys((*(self.tie.among if self.tie else ()), *self.eligible)))

    @property
    def challenger(self) -> Point | None:
        """The first in the ranking that is not simply the baseline."""
        points = (self.points[name] for name in self.ranked)
        return next((point for point in points if not self.forecaster.is_baseline(point)), None)
