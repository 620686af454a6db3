"""Runs a race's rounds inside its budget, and keeps each result.

A round is stored before it runs. A resumed race finishes that round, and goes on from all the stored probes.
"""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from optadvisor.request import Budget
from optadvisor.search.cohorts import form_cohorts
from optadvisor.search.journal import Journal, Lap, Round
from optadvisor.search.times import TimeModel
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import CohortRecord
from optadvisor.trials.values import Cohort, Outcome, Trial
from optadvisor.verdict.decisions import Decisions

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

    def time_for(self, trials: Sequence[Trial]) -> float:
        return self.times.seconds(self.cohorts(trials))

    def affords(self, trials: Sequence[Trial], share: float = 1.0) -> bool:
        if sum(trial.steps for trial in trials) > share * self.steps + 1e-6:
            return False
        return self.seconds == math.inf or self.time_for(trials) <= share * TIME_MARGIN * self.seconds


Train = Callable[[str, Sequence[Cohort], Callable[[int, list[Outcome]], None]], None]


class Prober:
    def __init__(self, journal: Journal, profile: Profile, train: Train, started_at: float) -> None:
        """`train(title, cohorts, on_result)` does the work. `started_at` is when this lap's clock read 0."""
        self._journal, self._train = journal, train
        self._place = len(journal.laps) - 1
        if self.lap.clock:
            self._started_at = time.monotonic() - self.lap.clock[-1]
        else:
            self._started_at = started_at
            journal.update_lap(clock=(self.seconds_used(),))
        earlier_seconds = sum(old.clock[-1] for old in journal.laps[:-1] if old.clock)
        earlier_steps = _steps(record for record in journal.records() if record.lap < self._place)
        self._whole = Purse.of(self.lap.budget, profile, self.lap.slots, earlier_steps, earlier_seconds)
        self._take_stock()

    def _take_stock(self) -> None:
        records = self._journal.records()
        self.observations = [seen for record in records for seen in record.observations]
        self.steps_used = _steps(record for record in records if record.lap == self._place)
        self._whole.times.learn(records)

    @property
    def lap(self) -> Lap:
        return self._journal.laps[-1]

    @property
    def laps(self) -> tuple[Lap, ...]:
        return self._journal.laps

    @property
    def purse(self) -> Purse:
        whole = self._whole
        return replace(whole, steps=whole.steps - self.steps_used, seconds=whole.seconds - self.lap.clock[-1])

    def seconds_used(self) -> float:
        return time.monotonic() - self._started_at

    def seconds_left(self) -> float:
        return self._whole.seconds - self.seconds_used()

    def decide(self, decisions: Decisions) -> None:
        if decisions != self.lap.decisions:
            self._journal.update_lap(decisions=decisions)

    def run(self, planned: Round) -> None:
        number = 1 + max((r.round for r in self._journal.records() if r.lap == self._place), default=-1)
        self._journal.update_lap(rounds=(*self.lap.rounds, planned.model_copy(update={"number": number})))
        self.finish_round()

    def finish_round(self) -> None:
        """Runs whatever of the last stored round has no result yet."""
        if not self.lap.rounds:
            return
        last = self.lap.rounds[-1]
        purposes = dict(zip(map(id, last.trials), last.purposes, strict=True))
        cohorts = self._whole.cohorts(last.trials, folds=not {"search", "side"} >= set(last.purposes))
        done = {r.index for r in self._journal.records() if (r.lap, r.round) == (self._place, last.number)}
        missing = [index for index in range(len(cohorts)) if index not in done]

        def keep(place: int, outcomes: list[Outcome]) -> None:
            cohort = cohorts[missing[place]]
            self._journal.add(
                CohortRecord(
                    lap=self._place,
                    round=last.number,
                    index=missing[place],
                    cohort=cohort,
                    purposes=[purposes[id(trial)] for trial in cohort.trials],
                    outcomes=outcomes,
                )
            )

        if missing:
            self._train(last.title, [cohorts[index] for index in missing], keep)
            self._journal.update_lap(clock=(*self.lap.clock, self.seconds_used()))
            self._take_stock()


def _steps(records: Iterable[CohortRecord]) -> int:
    return sum(outcome.steps for record in records for outcome in record.outcomes)
