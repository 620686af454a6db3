"""Sending cohorts to an executor, and what follows when a worker dies, hangs or runs out of memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from optadvisor.errors import InputError
from optadvisor.execution.interface import Executor, Job, Lost, Watch
from optadvisor.targets.profile import Profile
from optadvisor.targets.source import Objects, Source, runner_of
from optadvisor.trials.values import Cohort, Heartbeat, Mismatch, Outcome

SHORTEST_PATIENCE = 60.0
MOST_LOSSES_IN_A_ROW = 4  # beyond one for each worker

Result = list[Outcome] | Lost | Mismatch


@dataclass
class Dispatcher:
    executor: Executor
    origin: Source | Objects
    seed: int
    profile: Profile
    on_note: Callable[[Cohort, Heartbeat], None]
    on_tick: Callable[[], None]

    def run(self, cohorts: Sequence[Cohort]) -> Iterator[tuple[int, list[Outcome]]]:
        """Each cohort's index and outcomes, as it ends."""
        troubled: dict[int, Result] = {}
        for index, result in self._attempt(cohorts):
            if isinstance(result, list) and not _is_troubled(result):
                yield index, result
            else:
                troubled[index] = result
                self._make_room(result)
        # The very same cohort first, so that a passing fault does not change the answer. An assert is no such.
        again = [index for index, result in troubled.items() if not _has_asserted(result)]
        troubled |= {again[place]: result for place, result in self._attempt([cohorts[at] for at in again])}
        for index, result in troubled.items():
            yield index, self._settled(cohorts[index], result)

    def _make_room(self, result: Result) -> None:
        executor = self.executor
        if isinstance(result, Mismatch):
            executor.slots = (
                1  # unseeded data differs from load to load; the first worker holds what was inspected
            )
        elif isinstance(result, Lost):
            if "SIGKILL" in result.reason:  # how the system frees memory
                executor.slots = max(1, executor.slots // 2)
        elif any(outcome.out_of_memory for outcome in result):  # leaving a GPU idle frees nothing on another
            executor.slots = max(min(executor.devices, executor.slots), executor.slots // 2)

    def _settled(self, cohort: Cohort, result: Result) -> list[Outcome]:
        """A cohort in trouble runs again trial by trial, and such a trial by the plain loop."""
        if isinstance(result, Mismatch) or not _is_troubled(result):
            return _outcomes(result)
        if len(cohort.trials) > 1:
            parts = [cohort.model_copy(update={"trials": (trial,)}) for trial in cohort.trials]
        elif cohort.lanes:
            parts = [cohort.model_copy(update={"lanes": False})]
        else:
            return _outcomes(result)
        results = dict(self._attempt(parts))
        return [outcome for at, part in enumerate(parts) for outcome in self._settled(part, results[at])]

    def _attempt(self, cohorts: Sequence[Cohort]) -> Iterator[tuple[int, Result]]:
        timing = self.profile.timing
        slowness = 5 * timing.load_seconds + 100 * (timing.step_seconds + timing.held_out_batch_seconds)
        watch = Watch(
            lambda at, note: self.on_note(cohorts[at], note), self.on_tick, SHORTEST_PATIENCE + slowness
        )
        shared = (self.origin, self.seed, self.profile)
        jobs = [Job(runner_of(self.origin).train, (*shared, cohort)) for cohort in cohorts]
        losses_in_a_row, most = 0, MOST_LOSSES_IN_A_ROW + self.executor.slots
        for index, result in self.executor.run(jobs, watch):
            losses_in_a_row = losses_in_a_row + 1 if isinstance(result, Lost) else 0
            if losses_in_a_row > most:
                raise InputError(
                    f"Training the model fails again and again: {result.reason}. "
                    "Check that it trains in a plain loop, and that it fits in memory."
                )
            yield index, result


def _has_asserted(result: Result) -> bool:
    return isinstance(result, list) and result[0].lost_device and result[0].status == "diverged"


def _is_troubled(result: Result) -> bool:
    if not isinstance(result, list):
        return True
    if _has_asserted(result):
        return len(result) > 1  # it is not known which lane did
    return any(outcome.out_of_memory or outcome.lost_device for outcome in result)


def _outcomes(result: Result) -> list[Outcome]:
    if isinstance(result, Mismatch):
        raise InputError(
            f"Since this run began, {result.difference}. If nothing was edited, "
            "give a seed to every random generator that the model file creates."
        )
    if isinstance(result, Lost):
        return [Outcome(status="failed", steps=0, reason=f"Twice, {result.reason}.")]
    return result
