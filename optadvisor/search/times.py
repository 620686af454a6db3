"""How long cohorts will take, for budgets in seconds."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median

from optadvisor.forecast.costs import LOOP_COST, step_cost, step_work
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import CohortRecord
from optadvisor.trials.values import Cohort

LANE_SHARE = {"cpu": 0.25}  # of a lone step's time that each further lane adds
SECONDS_A_COHORT = 0.02


class TimeModel:
    """Predicts wall time from the profile's one timed step, and then from the cohorts that have run."""

    def __init__(self, profile: Profile, slots: int) -> None:
        self._profile, self._slots = profile, slots
        self._measured: dict[str, float] = {}  # seconds for a lone step
        self._loaded: dict[tuple[int, float], int] = {}  # steps' worth of batches, by seed and data fraction

    def learn(self, records: Iterable[CohortRecord]) -> None:
        seen: dict[str, list[float]] = {}
        for record in records:
            lanes, first = len(record.outcomes), record.cohort.trials[0]
            stream = (first.seed, first.data_fraction)
            self._loaded[stream] = max(self._loaded.get(stream, 0), first.steps)
            for observation in record.observations:
                if observation.outcome.seconds and observation.outcome.steps:
                    shared = observation.outcome.seconds * lanes / observation.outcome.steps
                    seen.setdefault(observation.optimizer, []).append(shared / self._slowdown(lanes))
        self._measured |= {name: median(times) for name, times in seen.items()}

    def seconds(self, cohorts: Sequence[Cohort]) -> float:
        readers: Counter[tuple[int, float]] = Counter()
        durations = []
        for cohort in cohorts:
            first = cohort.trials[0]
            readers[stream := (first.seed, first.data_fraction)] += 1
            # Each worker loads a seed's batches once.
            unloaded = max(0, first.steps - self._loaded.get(stream, 0)) * (readers[stream] <= self._slots)
            loading = unloaded * self._profile.loop.accumulate * self._profile.timing.batch_seconds
            durations.append(self._cohort_seconds(cohort) + loading)
        return makespan(durations, self._slots)

    def _cohort_seconds(self, cohort: Cohort) -> float:
        lanes = len(cohort.trials)
        training = (
            sum(trial.steps * self._step_seconds(trial.settings.optimizer) for trial in cohort.trials) / lanes
        )
        scoring = cohort.held_out_batches * self._profile.timing.held_out_batch_seconds * (1 + cohort.folds)
        return (
            (training + scoring) * self._slowdown(lanes)
            + SECONDS_A_COHORT
            + lanes * self._profile.timing.trial_seconds
        )

    def _slowdown(self, lanes: int) -> float:
        return 1 if lanes == 1 else 1.3 + LANE_SHARE.get(self._profile.device, 0.05) * (lanes - 1)

    def _step_seconds(self, optimizer: str) -> float:
        if optimizer in self._measured:
            return self._measured[optimizer]
        unit = [seconds / step_cost(name, self._profile) for name, seconds in self._measured.items()]
        # The timed step had no optimizer, and the machine to itself.
        with_updates = step_work("adamw", self._profile) / (LOOP_COST + self._profile.work.model)
        guess = 1.2 * with_updates * self._profile.timing.step_seconds + 3e-4
        return (sum(unit) / len(unit) if unit else guess) * step_cost(optimizer, self._profile)


def makespan(seconds: Iterable[float], workers: int) -> float:
    """When the last of these jobs ends, if each goes in turn to the first worker that is free."""
    free_at = [0.0] * workers
    for duration in seconds:
        heapq.heapreplace(free_at, free_at[0] + duration)
    return max(free_at)
