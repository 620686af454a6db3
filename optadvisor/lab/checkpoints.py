"""Running one job for each optimizer, and keeping each result so that the same command goes on from there."""

import hashlib
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from optadvisor.errors import AdvisorError
from optadvisor.events import Listener, Progress
from optadvisor.execution.interface import Executor, Job, Lost, Watch
from optadvisor.files import home, strict_json, write_atomically
from optadvisor.lab.provenance import versions
from optadvisor.record import Record
from optadvisor.wording import listed

Result = TypeVar("Result", bound=Record)
ATTEMPTS = 2


def checkpoint(optimizer: str, *inputs: object) -> Path:
    """The file for a result. `inputs` is everything else that the result depends on."""
    key = hashlib.sha256(strict_json([inputs, versions()]).encode()).hexdigest()[:16]
    return home() / "bench" / f"{optimizer}-{key}.json"


def run_or_resume(
    kind: type[Result],
    work: Mapping[str, tuple[Job, Path]],
    executor_for: Callable[[int], Executor],
    stage: str,
    listener: Listener,
) -> dict[str, Result]:
    """Each job reports the share of itself that is done. `executor_for` is called only if any is left."""
    results = {name: kept for name, (_, path) in work.items() if (kept := _read(kind, path))}
    left = [name for name in work if name not in results]
    if results:
        stage += f" ({len(results)} of {len(work)} optimizers kept from an earlier run)"
    meter = _Meter(stage, len(work), len(left), listener)
    meter.show()
    if left:
        _make_folder(work[left[0]][1].parent)
        executor = executor_for(len(left))
        for _ in range(ATTEMPTS):
            lost = {}
            for index, result in executor.run([work[name][0] for name in left], meter.watch(left)):
                name = left[index]
                if isinstance(result, Lost):
                    lost[name] = f"{name} ({result.reason})"
                    continue
                write_atomically(work[name][1], result.model_dump_json())
                results[name], meter.shares[name] = result, 1.0
            if not (left := list(lost)):
                break
        else:
            raise AdvisorError(
                f"No result came for {listed(list(lost.values()))}. The same command goes on from here."
            )
    return {name: results[name] for name in work}


def _read(kind: type[Result], path: Path) -> Result | None:
    try:
        return kind.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise AdvisorError(f"Cannot make {folder}: {error.strerror}. Set OPTADVISOR_HOME.") from error


class _Meter:
    def __init__(self, stage: str, total: int, left: int, listener: Listener) -> None:
        self._stage, self._total, self._left, self._listener = stage, total, left, listener
        self._started = time.monotonic()
        self.shares: dict[str, float] = {}

    def watch(self, names: list[str]) -> Watch:
        return Watch(lambda index, share: self.shares.update({names[index]: share}), self.show)

    def show(self) -> None:
        done = sum(self.shares.values())
        to_do = self._left - done
        seconds_left = (time.monotonic() - self._started) * to_do / done if done > 0.2 else None
        self._listener(Progress(self._stage, 1 - to_do / self._total, seconds_left))
