"""What a race stores in order to be resumed."""

from typing import Protocol

from optadvisor.record import Record
from optadvisor.request import Budget, Priority
from optadvisor.trials.observation import CohortRecord
from optadvisor.trials.values import Settings


class Lap(Record):
    """One stretch of racing. A larger budget, or a request to confirm a new leader, adds another."""

    budget: Budget | None  # for the whole run so far; none for a lap that only confirms
    priority: Priority
    slots: int = 1
    clock: tuple[float, ...] = ()  # seconds used before the first round, and after each
    finished: bool = False
    verify: Settings | None = None  # a lap with no budget that trains these and the baseline at full length
    seeds: int = 2  # for `verify`


class Journal(Protocol):
    """Where a race keeps what it must not lose."""

    @property
    def laps(self) -> tuple[Lap, ...]: ...

    def records(self) -> list[CohortRecord]:
        """In the order of laps, rounds and indices, whatever order they ended in."""

    def add(self, record: CohortRecord) -> None: ...

    def update_lap(self, **changes: object) -> None:
        """Change the last lap."""
