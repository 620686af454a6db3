"""What steps were measured to take."""

from collections.abc import Sequence
from statistics import median

from optadvisor.forecast.costs import step_cost
from optadvisor.forecast.lineup import baseline_settings
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import CohortRecord

MODEL_ERROR = 1.5  # a factor. Within it the fixed model is used, so that the advice repeats exactly


class Clock:
    def __init__(self, records: Sequence[CohortRecord], profile: Profile) -> None:
        self._profile, self._baseline = profile, baseline_settings(profile).optimizer
        self._shared: dict[str, list[float]] = {}
        self._alone: dict[str, list[tuple[int, float]]] = {}
        for record in records:
            for seen in record.observations:
                if seen.outcome.seconds and seen.outcome.steps:
                    each = seen.outcome.seconds / seen.outcome.steps
                    self._shared.setdefault(seen.optimizer, []).append(each)
                    if len(record.outcomes) == 1:  # lanes share their time evenly, whoever took it
                        self._alone.setdefault(seen.optimizer, []).append((seen.outcome.steps, each))

    def step_seconds(self, optimizer: str) -> float | None:
        """In the longest runs that it had to itself, where starting up counts least."""
        runs = self._alone.get(optimizer)
        return median(each for steps, each in runs if steps == max(runs)[0]) if runs else None

    def milliseconds(self, optimizer: str) -> float | None:
        seconds = self.step_seconds(optimizer) or median(self._shared.get(optimizer, [0]))
        return float(f"{1000 * seconds:.3g}") or None

    def measured_cost(self, optimizer: str) -> float | None:
        ours, theirs = self.step_seconds(optimizer), self.step_seconds(self._baseline)
        return round(ours / theirs, 2) if ours and theirs else None

    def modelled_cost(self, optimizer: str) -> float:
        return round(step_cost(optimizer, self._profile) / step_cost(self._baseline, self._profile), 2)

    def steady_cost(self, optimizer: str) -> float:
        modelled, measured = self.modelled_cost(optimizer), self.measured_cost(optimizer)
        return measured if measured and not 1 / MODEL_ERROR < measured / modelled < MODEL_ERROR else modelled

    def run_seconds(self, optimizer: str) -> float | None:
        assert self._profile.steps
        own, theirs = self.step_seconds(optimizer), self.step_seconds(self._baseline)
        each = own or (theirs and theirs * self.modelled_cost(optimizer))
        return round(each * self._profile.steps, 1) if each else None
