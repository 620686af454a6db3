"""Jobs run one after another in the caller's process, for objects that cannot be sent to another."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from optadvisor.execution.interface import Job, Watch
from optadvisor.slot import Slot


class InlineExecutor:
    def __init__(self, device: str = "auto") -> None:
        self.device = device
        self.slots = 1

    def run(self, jobs: Sequence[Job], watch: Watch) -> Iterator[tuple[int, Any]]:
        def report(index: int, note: Any) -> None:
            watch.on_note(index, note)
            watch.on_tick()

        for index, job in enumerate(jobs):
            watch.on_tick()
            yield index, job(Slot(self.device, partial(report, index)))

    def run_everywhere(self, job: Job, watch: Watch) -> list[Any]:
        return [result for _, result in self.run([job], watch)]

    def close(self) -> None:
        """Nothing was started."""
