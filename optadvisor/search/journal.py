"""What a race stores: each decision when it is made, and each result."""

from typing import Protocol

from optadvisor.record import Record
from optadvisor.request import Budget, Priority
from optadvisor.trials.observation import CohortRecord, Purpose
from optadvisor.trials.values import Settings, Trial
from optadvisor.verdict.decisions import Decisions


class Round(Record):
    """Trials that do not depend on each other. It is stored before any of them runs."""

    title: str
    stage: int  # its place in the table of stages
    trials: tuple[Trial, ...]
    purposes: tuple[Purpose, ...]
    number: int = 0  # as its cohorts' records have it
    dropped: dict[str, int] = {}  # the optimizers that had left the race by then
    settled: bool = False  # more searching would have changed nothing


class Lap(Record):
    """One stretch of racing. A larger budget, or a request to confirm or to verify, adds another."""

    budget: Budget | None  # for the whole run so far; none for a lap that only confirms or verifies
    priority: Priority
    slots: int = 1
    clock: tuple[float, ...] = ()  # seconds used before the first round, and after each
    finished: bool = False
    verify: Settings | None = None  # a lap with no budget that trains these and the baseline at full length
    verify_steps: int | None = None  # but these for fewer steps, as many as fit in the baseline's time
    seeds: int = 2  # for `verify`
    rounds: tuple[Round, ...] = ()
    decisions: Decisions | None = None  # as they stood after the last round


class Journal(Protocol):
    """Where a race keeps what it must not lose."""

    @property
    def laps(self) -> tuple[Lap, ...]: ...

    def records(self) -> list[CohortRecord]:
        """In the order of laps, rounds and indices, whatever order they ended in."""

    def add(self, record: CohortRecord) -> None: ...

    def update_lap(self, **changes: object) -> None:
        """Change the last lap."""
