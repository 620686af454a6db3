"""The verdict: whether the forecast proves anything better than the baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from optadvisor.forecast.forecaster import Contest, Forecaster
from optadvisor.forecast.points import Point
from optadvisor.guide.content import Criterion
from optadvisor.request import Request
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import Observation
from optadvisor.trials.values import Settings
from optadvisor.verdict import validity
from optadvisor.verdict.choice import CHANCE_NEEDED, CHANCE_TO_UNSEAT, GAIN_NEEDED, Choice
from optadvisor.verdict.pairs import Pairs, latest_pairs
from optadvisor.verdict.ranking import CARES_FOR, EMPHASIS, penalties, side_by_side
from optadvisor.verdict.result import Unmeasured, Verdict
from optadvisor.verdict.standings import untrained_score

REAL_GAIN = 0.03  # a share of the score. A baseline has not stood while a gain like this is likely


@dataclass(frozen=True)
class Judgement:
    observations: Sequence[Observation]
    request: Request
    profile: Profile

    @cached_property
    def _choosing(self) -> list[Observation]:
        """All but the last pairs at full length, so that those judge settings which they did not move."""
        judging = ("verify", "confirm", "baseline") if self.profile.current else ("verify",)
        last = max((at for at, seen in enumerate(self.observations) if seen.purpose == "search"), default=0)
        return [
            seen
            for at, seen in enumerate(self.observations)
            if at < last or seen.purpose not in judging or seen.trial.steps != self.profile.steps
        ]

    @cached_property
    def choice(self) -> Choice:
        return Choice(Forecaster(self._choosing, self.request, self.profile), self.request)

    @cached_property
    def forecaster(self) -> Forecaster:
        if len(self._choosing) == len(self.observations):
            return self.choice.forecaster
        return Forecaster(self.observations, self.request, self.profile)

    @cached_property
    def verified(self) -> list[Observation]:
        """The runs of `verify` that were not the baseline's."""
        baseline = self.forecaster.space.baseline
        return [seen for seen in self.observations if seen.purpose == "verify" and seen.settings != baseline]

    @cached_property
    def points(self) -> dict[str, Point]:
        """At exactly the settings that would be recommended. Those that were verified stay as they were."""
        space = self.choice.forecaster.space
        chosen = {name: space.settings(point) for name, point in self.choice.points.items()}
        for seen in self.verified:
            if seen.optimizer in chosen and seen.trial.steps == space.steps:
                chosen[seen.optimizer] = seen.settings
        return {name: self.forecaster.space.point(settings) for name, settings in chosen.items()}

    @cached_property
    def contests(self) -> dict[str, Contest]:
        return dict(zip(self.points, self.forecaster.contests(list(self.points.values())), strict=True))

    @cached_property
    def rivals(self) -> list[str]:
        return [name for name in self.choice.ranked if not self.forecaster.is_baseline(self.points[name])]

    def pairs(self, name: str) -> Pairs | None:
        return self.pairs_of(self.forecaster.space.settings(self.points[name]))

    def pairs_of(self, settings: Settings, steps: int | None = None) -> Pairs | None:
        space = self.forecaster.space
        return latest_pairs(self.observations, settings, space.baseline, steps or space.steps)

    @cached_property
    def _has_met_baseline(self) -> bool:
        """One that only failed, say for lack of memory, was not beaten."""
        return any(
            seen.optimizer == self.forecaster.space.baseline.optimizer for seen in self.forecaster.probes
        )

    @cached_property
    def _refuted(self) -> list[str]:
        """Those that met the baseline at full length, and were not ahead."""
        return [
            name
            for name in self.rivals
            if (pairs := self.pairs(name)) and pairs.is_whole and not pairs.is_ahead
        ]

    def is_proven(self, name: str) -> bool:
        if self._cause or not self._has_met_baseline or name not in self.rivals:
            return False
        pairs = self.pairs(name)
        if pairs and not pairs.is_ahead:
            return False
        # Once one forecast has failed at full length, only a full-length win will do.
        if self._refuted and not (pairs and pairs.is_whole):
            return False
        return self.contests[name].chance(GAIN_NEEDED) >= self.chance_needed

    @property
    def chance_needed(self) -> float:
        return CHANCE_TO_UNSEAT if self.forecaster.unseen_tuning else CHANCE_NEEDED

    @cached_property
    def merit(self) -> Criterion | None:
        """What the priority counts as reason enough to switch, where the leader is surely about as good."""
        cares_for, own = CARES_FOR[self.request.priority], self.forecaster.space.baseline.optimizer
        standings, leader = self.choice.standings, next(iter(self.rivals), own)
        if self._cause or not cares_for or leader == own or any(map(self.is_proven, self.rivals)):
            return None
        if self.contests[leader].chance(-2 * GAIN_NEEDED) < CHANCE_NEEDED:
            return None
        if not all(name in standings and standings[name].rates for name in (leader, own)):
            return None
        found = penalties(side_by_side([standings[leader], standings[own]]), self.profile)
        leads = {criterion: found[own][criterion] - found[leader][criterion] for criterion in cares_for}
        return max(leads, key=lambda name: leads[name]) if sum(leads.values()) > 1 / EMPHASIS else None

    @cached_property
    def leader(self) -> str | None:
        """The first in the ranking that is proven, or else simply the first."""
        return next(filter(self.is_proven, self.rivals), next(iter(self.rivals), None))

    @cached_property
    def doubt(self) -> str | None:
        return validity.doubt(self.observations, self.profile, next(iter(self.choice.eligible), None))

    @cached_property
    def _cause(self) -> Unmeasured | None:
        """For which nothing can be ranked."""
        if self.doubt:
            return "doubt"
        if not self.forecaster.probes:
            return "no-probes"
        best, untrained = (
            min(seen.score for seen in self.forecaster.probes),
            untrained_score(self.observations),
        )
        bar = math.inf if untrained is None else untrained - GAIN_NEEDED / 2 * abs(untrained)
        return None if best < bar else "nothing-learned"

    @cached_property
    def verdict(self) -> Verdict:
        if self._cause or not self._has_met_baseline:
            return "unmeasured"
        if self.leader is None:
            return "keep"
        if self.is_proven(self.leader) or self.merit:
            return "switch"
        pairs = self.pairs(self.leader)
        if self.leader in self._refuted or (
            self.profile.current and pairs and (pairs.is_whole or not pairs.is_ahead)
        ):
            return "keep"
        # Those with no set-up of their own have nothing to lose by our best guess.
        likely = self.contests[self.leader].chance(REAL_GAIN if self.profile.current else 0)
        return "unmeasured" if likely > 0.5 else "keep"

    @property
    def unmeasured(self) -> Unmeasured | None:
        return (self._cause or "too-short") if self.verdict == "unmeasured" else None

    @cached_property
    def recommended(self) -> Point:
        if self.verdict == "switch" or (self.verdict == "unmeasured" and not self.profile.current):
            if self.doubt in (validity.LEAKS, validity.COLLAPSES):  # the scores would only mislead
                unprobed = Choice(Forecaster([], self.request, self.profile), self.request)
                guess = unprobed.challenger or unprobed.forecaster.baseline
                return self.forecaster.space.point(unprobed.forecaster.space.settings(guess))
            if self.leader:
                return self.points[self.leader]
        return self.forecaster.baseline

    @property
    def has_forecast(self) -> bool:
        return self._cause is None
