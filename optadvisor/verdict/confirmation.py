"""The leader against the baseline on fresh seeds, and whether that earns a switch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from optadvisor.evidence.auc import auc
from optadvisor.evidence.pairs import Gain, paired_gain, sample_noise
from optadvisor.request import Priority
from optadvisor.trials.observation import Observation
from optadvisor.verdict.ranking import BEHAVIOR_PENALTY, ENOUGH_TO_MATTER, auc_excess
from optadvisor.verdict.standings import Standing, behavior_of, untrained_score

STANDARD_ERRORS = 1.5
CLEARLY_LESS_AREA = 0.1
CLEARLY_WIDER = 0.3  # decades
CATCH_UP = 0.3  # of what the rest of the run would gain at the probes' pace
MOST_CATCH_UP = 0.03  # a share of the score, times the squared log of how much longer the run is


@dataclass(frozen=True)
class Duel:
    """Runs in pairs, in the order of their seeds."""

    ours: tuple[Observation, ...]
    theirs: tuple[Observation, ...]

    @cached_property
    def gain(self) -> Gain:
        folds = ([run.outcome.fold_scores for run in side] for side in (self.ours, self.theirs))
        return paired_gain(
            [run.score for run in self.ours], [run.score for run in self.theirs], sample_noise(*folds)
        )

    @property
    def margin(self) -> float:
        """What a difference must exceed to count."""
        finite = [abs(run.score) for run in self.theirs if run.score < math.inf]
        return max(STANDARD_ERRORS * self.gain.noise, ENOUGH_TO_MATTER * sum(finite) / max(len(finite), 1))

    @property
    def is_ahead(self) -> bool:
        return self.gain.wins == len(self.ours) and self.gain.mean > self.margin

    def is_better(self, observations: Sequence[Observation], real_steps: int) -> bool:
        return self.is_ahead and self.gain.mean > self._catch_up(observations, real_steps)

    def _catch_up(self, observations: Sequence[Observation], real_steps: int) -> float:
        """The lead that a set-up tuned for the whole run, as the user's may be, can make up after the probe."""
        if not self.theirs[0].settings.is_baseline:
            return 0.0
        steps, score = self.ours[0].trial.steps, fmean(run.score for run in self.ours)
        then, score_then = _starting_point(observations, steps)
        pace = (score_then - score) / math.log(max(2, steps / then))
        remaining = math.log(real_steps / steps)
        return remaining * min(CATCH_UP * pace, MOST_CATCH_UP * remaining * abs(score))

    def other_merit(self, priority: Priority, leader: Standing, baseline: Standing | None) -> str | None:
        """At equal quality, what the priority counts as reason enough to switch."""
        if not -self.margin <= self.gain.mean < math.inf:
            return None
        if priority == "speed":
            pairs = zip(self.ours, self.theirs, strict=True)
            saved = min(auc_excess(auc(b.outcome.losses), auc(a.outcome.losses), [a, b]) for a, b in pairs)
            return "a clearly lower AUC" if saved > CLEARLY_LESS_AREA else None
        if priority != "stability":
            return None
        ours, theirs = (
            BEHAVIOR_PENALTY[behavior_of(side, leader.everything, leader.noiseless).behavior]
            for side in (self.ours, self.theirs)
        )
        is_known = baseline and leader.robustness is not None and baseline.robustness is not None
        wider = (leader.robustness or 0) - (baseline.robustness or 0) if baseline and is_known else 0
        if ours < theirs and wider >= 0:
            return "steadier behaviour"
        return "a clearly wider safe range of rates" if ours <= theirs and wider > CLEARLY_WIDER else None


def _starting_point(observations: Sequence[Observation], steps: int) -> tuple[int, float]:
    """The length and score of the best of the shortest probes, or if all are near `steps`, of the untrained model."""
    shorter = [(seen.trial.steps, seen.score) for seen in observations if 1 < seen.trial.steps <= steps / 2]
    untrained = untrained_score(observations)
    return min(shorter, default=(1, math.inf if untrained is None else untrained))


def find_duel(observations: Sequence[Observation], leader: str) -> Duel | None:
    """The leader's latest confirmation, if no search has followed it."""
    last_search = max((at for at, seen in enumerate(observations) if seen.purpose == "search"), default=0)
    later = observations[last_search:]
    ours = [seen for seen in later if seen.purpose == "confirm" and seen.optimizer == leader]
    ours = [seen for seen in ours if (seen.settings, seen.fidelity) == (ours[-1].settings, ours[-1].fidelity)]
    # A baseline that failed, say for lack of memory, was not beaten.
    theirs = {
        seen.trial.seed: seen
        for seen in later
        if seen.purpose == "baseline" and seen.outcome.status != "failed"
    }
    ours = sorted((seen for seen in ours if seen.trial.seed in theirs), key=lambda seen: seen.trial.seed)
    return Duel(tuple(ours), tuple(theirs[seen.trial.seed] for seen in ours)) if ours else None
