"""Jobs run one after another in the caller's process, for objects that cannot be sent to another."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from optadvisor.errors import InputError
from optadvisor.execution.interface import Job, Watch
from optadvisor.slot import Slot
from optadvisor.targets.profile import Profile


class InlineExecutor:
    def __init__(self, device: str = "auto") -> None:
        self.device = device
        self.slots = self.devices = 1
        self._is_spent = False

    def fit(self, profile: Profile) -> None:
        """There is only this process."""

    def _retire(self) -> None:
        self._is_spent = True

    def run(self, jobs: Sequence[Job], watch: Watch) -> Iterator[tuple[int, Any]]:
        def report(index: int, note: Any) -> None:
            watch.on_note(index, note)
            watch.on_tick()

        for index, job in enumerate(jobs):
            watch.on_tick()
            if self._is_spent:
                raise InputError(
                    "A probe met a device-side error, after which this process cannot use the GPU. Give a model "
                    "file, whose workers are started again, or restart Python and pass device='cpu'."
                )
            yield index, job(Slot(self.device, partial(report, index), self._retire))

    def run_everywhere(self, job: Job, watch: Watch) -> list[Any]:
        return [result for _, result in self.run([job], watch)]

    def close(self) -> None:
        """Nothing was started."""
