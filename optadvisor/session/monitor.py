"""Turns a race's work into events, and ends it when asked to or when its time is up."""

import math
import threading
import time
from collections.abc import Callable, Sequence

from optadvisor.errors import Stopped
from optadvisor.events import Brief, Listener, Progress
from optadvisor.evidence.curves import averaged_down
from optadvisor.execution.dispatch import Dispatcher
from optadvisor.execution.interface import Executor
from optadvisor.report.advice import Advice
from optadvisor.search.journal import Journal
from optadvisor.search.prober import Prober
from optadvisor.session.events import Standings, TrialAdvanced, TrialEnded
from optadvisor.targets.profile import Profile
from optadvisor.targets.source import Objects, Source
from optadvisor.trials.values import Cohort, Heartbeat, Outcome

SECONDS_BETWEEN_EVENTS = 0.1


class OutOfTime(Stopped):
    pass


class Monitor:
    def __init__(
        self,
        journal: Journal,
        executor: Executor,
        workload: tuple[Source | Objects, int, Profile],
        started_at: float,
        listener: Listener,
        stop: threading.Event,
        advise: Callable[[], Advice],
    ) -> None:
        self._listener, self._stop, self._advise = listener, stop, advise
        self._dispatcher = Dispatcher(executor, *workload, self._on_note, self._on_tick)
        self.prober = Prober(journal, workload[2], self._train, started_at)
        self._whole = self.prober.purse
        self._planned_steps = self._whole.steps
        self._stage, self._sent_at, self._done = "", 0.0, 0.0
        self._steps_in_round: dict[int, int] = {}
        self._first: tuple[float, int] | None = None  # the time and the steps at which live work began

    def _train(
        self, stage: str, cohorts: Sequence[Cohort], keep: Callable[[int, list[Outcome]], None]
    ) -> None:
        self._stage = stage
        self._first = self._first or (time.monotonic(), self.prober.steps_used)
        if self._whole.steps == self._whole.seconds == math.inf:  # with no budget, the round is all there is
            self._planned_steps = self.prober.steps_used + sum(cohort.steps for cohort in cohorts)
        self._on_tick()
        for index, outcomes in self._dispatcher.run(cohorts):
            keep(index, outcomes)
            for trial, outcome in zip(cohorts[index].trials, outcomes, strict=True):
                self._steps_in_round[id(trial)] = outcome.steps
                self._listener(TrialEnded(trial, outcome.status, averaged_down(outcome.losses)))
        self._steps_in_round.clear()
        if not isinstance(self._listener, Brief):
            self._listener(Standings(self._advise()))

    def _on_note(self, cohort: Cohort, note: Heartbeat) -> None:
        for trial, loss in zip(cohort.trials[note.first_trial :], note.losses, strict=False):
            self._steps_in_round[id(trial)] = note.step
            self._listener(TrialAdvanced(trial, note.step, loss))

    def _on_tick(self) -> None:
        if self._stop.is_set():
            raise Stopped("Stopped on request.")
        if self.prober.seconds_left() <= 0:
            raise OutOfTime("The time ran out.")
        if time.monotonic() - self._sent_at >= SECONDS_BETWEEN_EVENTS:
            self._sent_at = time.monotonic()
            self._listener(self._progress())

    def _progress(self) -> Progress:
        assert self._first
        steps = self.prober.steps_used + sum(self._steps_in_round.values())
        spent, left = time.monotonic() - self._first[0], self.prober.seconds_left()
        share = 0.0 if left == math.inf else 1 - left / self._whole.seconds
        if steps > self._first[1] and spent > 1:
            left = min(left, max(self._planned_steps - steps, 0) * spent / (steps - self._first[1]))
        elif self._planned_steps < math.inf:
            left = math.inf
        self._done = min(1.0, max(self._done, share, steps / max(self._planned_steps, 1)))
        return Progress(self._stage, self._done, None if left == math.inf else left)
