"""Jobs run in worker processes on this machine.

The workers are fresh interpreters, not `multiprocessing` children. Those import the caller's script again,
outlive a killed parent, and cannot start from inside a terminal app.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from optadvisor.execution.interface import Job, Lost, Watch
from optadvisor.execution.worker import kill_tree

TICK_SECONDS = 0.1


class _Worker:
    def __init__(self, arguments: Sequence[str], log: Path, inbox: "queue.SimpleQueue[_Message]") -> None:
        with log.open("ab") as errors:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "optadvisor.execution.worker", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,  # Ctrl-C reaches the parent alone, which then ends the group
                # One hash seed, or a vocabulary built from a set would differ between workers.
                env={
                    "THP_MEM_ALLOC_ENABLE": "1",  # torch's huge pages; page faults are much of a large model's step
                    **os.environ,
                    "OMP_NUM_THREADS": "1",
                    "OPENBLAS_NUM_THREADS": "1",
                    "PYTHONHASHSEED": "0",
                },
            )
        self.heard_at = time.monotonic()
        self.send(sys.path)
        threading.Thread(target=self._listen, args=(inbox,), daemon=True).start()

    def send(self, value: object) -> None:
        assert self.process.stdin
        self.heard_at = time.monotonic()
        with suppress(OSError):  # a dead worker is noticed by `fault`
            self.process.stdin.write(pickle.dumps(value))
            self.process.stdin.flush()

    def _listen(self, inbox: "queue.SimpleQueue[_Message]") -> None:
        pipe = self.process.stdout
        assert pipe
        with pipe, suppress(EOFError, pickle.UnpicklingError):
            while True:
                kind, value = pickle.load(pipe)
                self.heard_at = time.monotonic()
                inbox.put((self, kind, value))

    def fault(self, patience: float | None) -> Lost | None:
        code = self.process.poll()
        if code is not None:
            cause = f"exit code {code}" if code >= 0 else f"signal {signal.Signals(-code).name}"
            return Lost(f"its process died with {cause}")
        if patience is not None and time.monotonic() - self.heard_at > patience:
            return Lost(f"it made no progress for {patience:.0f} s")
        return None

    def kill(self) -> None:
        assert self.process.stdin
        kill_tree(self.process.pid)
        self.process.wait()
        with suppress(OSError):
            self.process.stdin.close()


_Message = tuple[_Worker, str, Any]


class LocalExecutor:
    """One worker for each entry of `devices`. Lower `slots` to use fewer."""

    def __init__(self, devices: Sequence[str], log: Path = Path(os.devnull), preload: Sequence[str] = ()):
        self.slots = len(devices)
        self._devices, self._log, self._preload = devices, log, preload
        self._inbox: queue.SimpleQueue[_Message] = queue.SimpleQueue()
        self._workers: dict[int, _Worker] = {}

    def start(self, count: int) -> None:
        """Start workers ahead of their jobs, so that they import torch side by side."""
        for place in range(min(count, self.slots)):
            self._worker(place)

    def run(self, jobs: Sequence[Job], watch: Watch) -> Iterator[tuple[int, Any]]:
        waiting = deque(enumerate(jobs))
        busy: dict[_Worker, int] = {}
        self._dismiss([worker for place, worker in self._workers.items() if place >= self.slots])
        try:
            while waiting or busy:
                for place in range(self.slots):
                    if waiting and self._workers.get(place) not in busy:
                        index, job = waiting.popleft()
                        busy[worker := self._worker(place)] = index
                        worker.send(pickle.dumps(job))
                yield from self._collect(busy, watch)
                watch.on_tick()
        finally:
            self._dismiss(list(busy))

    def run_everywhere(self, job: Job, watch: Watch) -> list[Any]:
        return [result for _, result in self.run([job], watch)]

    def close(self) -> None:
        self._dismiss(list(self._workers.values()))

    def _collect(self, busy: dict[_Worker, int], watch: Watch) -> Iterator[tuple[int, Any]]:
        with suppress(queue.Empty):
            worker, kind, value = self._inbox.get(timeout=TICK_SECONDS)
            if worker in busy and kind == "note":
                watch.on_note(busy[worker], value)
            elif worker in busy and kind == "result":
                yield busy.pop(worker), value
            elif worker in busy:
                del busy[worker]
                raise value
        for worker in list(busy):
            if lost := worker.fault(watch.patience):
                self._dismiss([worker])
                yield busy.pop(worker), lost

    def _worker(self, place: int) -> _Worker:
        if place not in self._workers:
            self._workers[place] = _Worker([self._devices[place], *self._preload], self._log, self._inbox)
        return self._workers[place]

    def _dismiss(self, workers: list[_Worker]) -> None:
        self._workers = {place: worker for place, worker in self._workers.items() if worker not in workers}
        for worker in workers:
            worker.kill()
