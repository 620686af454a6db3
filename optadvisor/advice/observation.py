"""What a race has measured, and what it stores in order to be resumed."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from optadvisor.advice.request import Budget, Priority
from optadvisor.record import Record
from optadvisor.trials.values import Cohort, Outcome, Settings, Trial

# "search" probes choose the leader. "side" probes answer other questions, such as whether the run overfits.
# "confirm" and "baseline" are the two sides of the pairs on fresh seeds.
Purpose = Literal["search", "side", "confirm", "baseline"]


class Fidelity(NamedTuple):
    """How much of the real run a probe is. Only probes of one fidelity are compared."""

    steps: int
    data_fraction: float = 1.0


@dataclass(frozen=True)
class Observation:
    trial: Trial
    outcome: Outcome
    purpose: Purpose

    @property
    def settings(self) -> Settings:
        return self.trial.settings

    @property
    def optimizer(self) -> str:
        return self.trial.settings.optimizer

    @property
    def fidelity(self) -> Fidelity:
        return Fidelity(self.trial.steps, self.trial.data_fraction)

    @property
    def score(self) -> float:
        """Lower is better, and infinite where the trial diverged or failed."""
        return math.inf if self.outcome.score is None else self.outcome.score

    @property
    def merit(self) -> float:
        """The score, with the loss to break ties: a score such as accuracy has many."""
        loss = self.outcome.held_out_loss
        return self.score if loss in (None, self.score) else self.score + 1e-9 * (loss or 0)


class Lap(Record):
    """One stretch of racing. A larger budget, or a request to confirm a new leader, adds another."""

    budget: Budget | None  # for the whole run so far; none for a lap that only confirms
    priority: Priority
    slots: int = 1
    clock: tuple[float, ...] = ()  # seconds used before the first round, and after each
    finished: bool = False


class CohortRecord(Record):
    lap: int
    round: int
    index: int
    cohort: Cohort
    purposes: tuple[Purpose, ...]
    outcomes: tuple[Outcome, ...]

    @property
    def observations(self) -> list[Observation]:
        return list(map(Observation, self.cohort.trials, self.outcomes, self.purposes))


class Journal(Protocol):
    """Where a race keeps what it must not lose."""

    @property
    def laps(self) -> tuple[Lap, ...]: ...

    def records(self) -> list[CohortRecord]:
        """In the order of laps, rounds and indices, whatever order they ended in."""

    def add(self, record: CohortRecord) -> None: ...

    def update_lap(self, **changes: object) -> None:
        """Change the last lap."""
