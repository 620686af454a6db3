"""What every way of running jobs offers: this process, local workers or a cluster."""

import pkgutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from optadvisor.slot import Slot

if TYPE_CHECKING:
    from optadvisor.targets.profile import Profile

WORKER_VARIABLES = {
    "PYTHONHASHSEED": "0",  # or a vocabulary built from a set would differ between workers
    "PYTHONIOENCODING": "utf-8:backslashreplace",  # what is printed goes to a log, which takes any character
}
DEFAULT_VARIABLES = {
    "THP_MEM_ALLOC_ENABLE": "1",  # torch's huge pages; page faults are much of a large model's step
    "PYTORCH_ENABLE_MPS_FALLBACK": "1",  # an operation that MPS lacks runs on the CPU
}


@dataclass(frozen=True)
class Job:
    """A call of `function(slot, *arguments)`. It is named as text so that the caller need not import torch."""

    function: str  # "package.module:name"
    arguments: tuple[Any, ...]

    def __call__(self, slot: Slot) -> Any:
        return pkgutil.resolve_name(self.function)(slot, *self.arguments)


@dataclass(frozen=True)
class Lost:
    """Stands in for the result of a job whose process died or hung."""

    reason: str


@dataclass(frozen=True)
class Watch:
    """How a caller follows its jobs."""

    on_note: Callable[[int, Any], None] = lambda index, note: None
    on_tick: Callable[[], None] = lambda: None  # called several times a second; raise from it to stop
    patience: float | None = None  # seconds without a note after which a job counts as hung


class Executor(Protocol):
    slots: int  # how many jobs run at once
    devices: int  # the GPUs, or else 1. Only slots beyond these compete for a device's memory

    def fit(self, profile: "Profile") -> None:
        """Run as many jobs at once as suits this workload."""

    def run(self, jobs: Sequence[Job], watch: Watch) -> Iterator[tuple[int, Any]]:
        """Yield each job's index and result (or `Lost`) as it ends. A job's exception is raised here."""

    def run_everywhere(self, job: Job, watch: Watch) -> list[Any]:
        """Run one job on every machine, to check that each can do the work."""

    def close(self) -> None:
        """End every process that was started."""
