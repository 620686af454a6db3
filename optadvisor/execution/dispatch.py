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
        troubled = []
        for index, result in self._attempt(cohorts):
            if isinstance(result, list) and not _is_troubled(result):
                yield index, result
                continue
            troubled.append(index)
            if isinstance(result, Mismatch):
                # Unseeded data differs from load to load. The first worker holds what was inspected.
                self.executor.slots = 1
            elif not isinstance(result, Lost) or "SIGKILL" in result.reason:  # how the system frees memory
                self.executor.slots = max(1, self.executor.slots // 2)
        # The very same cohort first, so that a passing fault does not change the answer.
        for place, result in list(self._attempt([cohorts[index] for index in troubled])):
            cohort = cohorts[troubled[place]]
            if _is_troubled(result) and len(cohort.trials) > 1:
                alone = dict(
                    self._attempt([cohort.model_copy(update={"trials": (t,)}) for t in cohort.trials])
                )
                result = [_outcomes(alone[lane])[0] for lane in sorted(alone)]
            yield troubled[place], _outcomes(result)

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


def _is_troubled(result: Result) -> bool:
    return not isinstance(result, list) or any(outcome.out_of_memory for outcome in result)


def _outcomes(result: Result) -> list[Outcome]:
    if isinstance(result, Mismatch):
        raise InputError(
            f"Since this run began, {result.difference}. If nothing was edited, "
            "give a seed to every random generator that the model file creates."
        )
    if isinstance(result, Lost):
        return [Outcome(status="failed", steps=0, reason=f"Twice, {result.reason}.")]
    return result
