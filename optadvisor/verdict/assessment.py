"""What a run's observations amount to: the ranking, the confirmation and the verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from optadvisor.catalog.cards import YOUR_SETUP
from optadvisor.forecast.lineup import baseline_settings
from optadvisor.request import Request
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import Observation
from optadvisor.verdict.confirmation import Duel, find_duel
from optadvisor.verdict.ranking import ENOUGH_TO_MATTER, Ranking, rank
from optadvisor.verdict.result import Verdict
from optadvisor.verdict.standings import Standing, standings, untrained_score

FEWEST_STEPS = 30


SMALLEST_SHARE = 1 / 40  # of the real run; shorter probes rank by chance


def shortest_probe(real_steps: int) -> int:
    return min(real_steps, max(FEWEST_STEPS, math.floor(SMALLEST_SHARE * real_steps)))


@dataclass(frozen=True)
class Assessment:
    observations: Sequence[Observation]
    request: Request
    profile: Profile

    @property
    def real_steps(self) -> int:
        assert self.profile.steps
        return self.profile.steps

    @cached_property
    def standings(self) -> dict[str, Standing]:
        return standings(self.observations, self.profile.noiseless)

    @cached_property
    def ranking(self) -> Ranking:
        return rank(self.observations, self.request, self.profile)

    @cached_property
    def duel(self) -> Duel | None:
        leader = self.ranking.leader
        return find_duel(self.observations, leader.optimizer) if leader else None

    @cached_property
    def baseline(self) -> Standing | None:
        """The user's own set-up is probed beside the candidates. The default runs only on fresh seeds."""
        if YOUR_SETUP.id in self.standings or self.duel is None:
            return self.standings.get(YOUR_SETUP.id)
        return Standing(self.duel.theirs[0], self.observations, self.profile.noiseless)

    @property
    def is_long_enough(self) -> bool:
        leader = self.ranking.leader
        return leader is not None and leader.best.trial.steps >= shortest_probe(self.real_steps)

    @cached_property
    def has_learned(self) -> bool:
        """Whether any probe ended clearly better than the untrained model."""
        best = min((seen.score for seen in self.observations if seen.trial.steps), default=math.inf)
        untrained = untrained_score(self.observations)
        if untrained is None or best == math.inf:
            return best < math.inf
        leader = self.ranking.leader
        falls = leader is not None and leader.finding.behavior not in ("stalled", "diverged")
        return untrained - best > (0 if falls else 2 * ENOUGH_TO_MATTER * abs(untrained))

    @cached_property
    def is_better(self) -> bool:
        return self.duel is not None and self.duel.is_better(self.observations, self.real_steps)

    @cached_property
    def other_merit(self) -> str | None:
        if self.duel is None or self.ranking.leader is None or self.is_better:
            return None
        own = self.standings.get(baseline_settings(self.profile).optimizer)
        return self.duel.other_merit(self.request.priority, self.ranking.leader, own)

    @property
    def verdict(self) -> Verdict:
        if not (self.is_long_enough and self.has_learned):
            return "unmeasured"
        return "switch" if self.is_better or self.other_merit else "keep"
