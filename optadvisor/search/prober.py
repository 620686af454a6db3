"""Runs a race's rounds inside its budget, and keeps each result so that the race can be replayed.

A resumed race starts again from the top. Its cohorts and its clock readings come from the journal for as far
as that goes, so it makes the same decisions and then goes on.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

from optadvisor.request import Budget
from optadvisor.search.cohorts import form_cohorts
from optadvisor.search.journal import Journal
from optadvisor.search.times import TimeModel
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import CohortRecord, Observation
from optadvisor.trials.values import Cohort, Outcome, Trial

TIME_MARGIN = 0.9  # predictions are rough, and a confirmation that is cut off is worth nothing
WIDE_FROM_RUNS = 15


@dataclass(frozen=True)
class Purse:
    """What is left of a budget, and what rounds of trials would take from it."""

    profile: Profile
    times: TimeModel
    steps: float
    seconds: float
    wide: bool = False

    @classmethod
    def of(
        cls, budget: Budget | None, profile: Profile, slots: int, steps_used: int = 0, seconds_used: float = 0
    ) -> "Purse":
        assert profile.steps
        runs, seconds = (budget.runs, budget.seconds) if budget else (None, None)
        steps = math.inf if runs is None else math.floor(runs * profile.steps + 1e-6) - steps_used
        wide = runs is None or runs >= WIDE_FROM_RUNS
        return cls(
            profile,
            TimeModel(profile, slots),
            steps,
            math.inf if seconds is None else seconds - seconds_used,
            wide,
        )

    def cohorts(self, trials: Sequence[Trial], folds: bool = False) -> list[Cohort]:
        return form_cohorts(trials, self.profile, wide=self.wide, folds=folds)

    def time_for(self, *rounds: Sequence[Trial]) -> float:
        return sum(self.times.seconds(self.cohorts(trials)) for trials in rounds)

    def affords(self, *rounds: Sequence[Trial], share: float = 1.0) -> bool:
        if sum(trial.steps for trials in rounds for trial in trials) > share * self.steps:
            return False
        return self.seconds == math.inf or self.time_for(*rounds) <= share * TIME_MARGIN * self.seconds


Train = Callable[[str, Sequence[Cohort], Callable[[int, list[Outcome]], None]], None]


class Prober:
    def __init__(self, journal: Journal, profile: Profile, train: Train, started_at: float) -> None:
        """`train(stage, cohorts, on_result)` does the work. `started_at` is when this lap's clock read 0."""
        self._journal, self._train = journal, train
        self._lap = len(journal.laps) - 1
        self._stored = {(r.round, r.index): r for r in journal.records() if r.lap == self._lap}
        earlier = [record for record in journal.records() if record.lap < self._lap]
        self.observations = [seen for record in earlier for seen in record.observations]
        self._round = 0
        self.lap = lap = journal.laps[-1]
        if lap.clock:
            self._started_at = time.monotonic() - lap.clock[-1]
        else:
            self._started_at = started_at
            journal.update_lap(clock=(self.seconds_used(),))
        earlier_seconds = sum(old.clock[-1] for old in journal.laps[:-1] if old.clock)
        self._whole = Purse.of(lap.budget, profile, lap.slots, _steps(self.observations), earlier_seconds)
        self._whole.times.learn(earlier)
        self._steps_used = 0

    @property
    def purse(self) -> Purse:
        whole, reading = self._whole, self._journal.laps[-1].clock[self._round]
        return Purse(
            whole.profile, whole.times, whole.steps - self._steps_used, whole.seconds - reading, whole.wide
        )

    @property
    def steps_used(self) -> int:
        return self._steps_used

    def seconds_used(self) -> float:
        return time.monotonic() - self._started_at

    def seconds_left(self) -> float:
        return self._whole.seconds - self.seconds_used()

    def run(self, stage: str, **by_purpose: Sequence[Trial]) -> list[Observation]:
        """One round: trials that do not depend on each other, given under the name of their `Purpose`."""
        purposes = {id(trial): purpose for purpose, trials in by_purpose.items() for trial in trials}
        if not purposes:
            return []
        cohorts = self.purse.cohorts([*chain(*by_purpose.values())], folds="confirm" in by_purpose)
        records = {
            index: stored
            for index, cohort in enumerate(cohorts)
            if (stored := self._stored.get((self._round, index))) and stored.cohort.key == cohort.key
        }
        missing = [index for index in range(len(cohorts)) if index not in records]

        def keep(place: int, outcomes: list[Outcome]) -> None:
            index = missing[place]
            records[index] = CohortRecord(
                lap=self._lap,
                round=self._round,
                index=index,
                cohort=cohorts[index],
                purposes=[purposes[id(trial)] for trial in cohorts[index].trials],
                outcomes=outcomes,
            )
            self._journal.add(records[index])

        if missing:
            self._train(stage, [cohorts[index] for index in missing], keep)
        self._round += 1
        if len(clock := self._journal.laps[-1].clock) == self._round:
            self._journal.update_lap(clock=(*clock, self.seconds_used()))
        ordered = [records[index] for index in sorted(records)]
        self._whole.times.learn(ordered)
        seen = [observation for record in ordered for observation in record.observations]
        self._steps_used += _steps(seen)
        self.observations += seen
        return seen


def _steps(observations: Sequence[Observation]) -> int:
    return sum(observation.outcome.steps for observation in observations)
