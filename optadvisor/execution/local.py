"""Jobs run in worker processes on this machine.

The first worker is a fresh interpreter, not a `multiprocessing` child. Those import the caller's script again,
outlive a killed parent, and cannot start from inside a terminal app. On Linux the others are forks of it.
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

from optadvisor.execution.capacity import fitting_workers
from optadvisor.execution.interface import DEFAULT_VARIABLES, WORKER_VARIABLES, Job, Lost, Watch
from optadvisor.execution.nursery import CAN_FORK, Forked, Nursery
from optadvisor.execution.worker import kill_tree
from optadvisor.targets.profile import Profile

TICK_SECONDS = 0.1
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def _interpreter(
    device: str, preload: Sequence[str], log: Path, nurseries: Sequence[Nursery]
) -> "subprocess.Popen[bytes]":
    sockets = [nursery.theirs.fileno() for nursery in nurseries]
    arguments = device, " ".join(map(str, sockets)), *preload
    with log.open("ab") as errors:
        process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "optadvisor.execution.worker", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            pass_fds=sockets,
            start_new_session=True,  # Ctrl-C reaches the parent alone, which then ends the group
            env={**DEFAULT_VARIABLES, **os.environ, **WORKER_VARIABLES, **ONE_THREAD},
        )
    for nursery in nurseries:
        nursery.theirs.close()
    return process


class _Worker:
    def __init__(
        self, process: "subprocess.Popen[bytes] | Forked", inbox: "queue.SimpleQueue[_Message]"
    ) -> None:
        self.process = process
        self.heard_at = time.monotonic()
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
        with suppress(OSError):
            self.process.stdin.close()  # which ends a fork too young to have a group of its own
        self.process.wait()


_Message = tuple[_Worker, str, Any]


class LocalExecutor:
    """Workers take the `devices` in turn. There is one for each entry, until `slots` is changed."""

    def __init__(self, devices: Sequence[str], log: Path = Path(os.devnull), preload: Sequence[str] = ()):
        self.slots, self.devices = len(devices), len(set(devices))
        self._names, self._log, self._preload = devices, log, preload
        self._inbox: queue.SimpleQueue[_Message] = queue.SimpleQueue()
        self._workers: dict[int, _Worker] = {}
        self._nurseries: list[Nursery] = []  # each warmer than the one before

    def start(self, count: int) -> None:
        """Start workers ahead of their jobs. Where they cannot be forked, they import torch side by side."""
        for place in range(min(count, self.slots)):
            self._worker(place)

    def fit(self, profile: Profile) -> None:
        self.slots = fitting_workers(profile, self.devices)

    def run(self, jobs: Sequence[Job], watch: Watch) -> Iterator[tuple[int, Any]]:
        waiting = deque(enumerate(jobs))
        busy: dict[_Worker, int] = {}
        self._dismiss([worker for place, worker in self._workers.items() if place >= self.slots])
        try:
            while waiting or busy:
                for place in range(self.slots):
                    if waiting and (worker := self._worker(place)) and worker not in busy:
                        index, job = waiting.popleft()
                        busy[worker] = index
                        worker.send(pickle.dumps(job))
                yield from self._collect(busy, watch)
                watch.on_tick()
        finally:
            self._dismiss(list(busy))

    def run_everywhere(self, job: Job, watch: Watch) -> list[Any]:
        return [result for _, result in self.run([job], watch)]

    def close(self) -> None:
        self._dismiss(list(self._workers.values()))
        while self._nurseries:
            self._nurseries.pop().close()

    def _collect(self, busy: dict[_Worker, int], watch: Watch) -> Iterator[tuple[int, Any]]:
        with suppress(queue.Empty):
            worker, kind, value = self._inbox.get(timeout=TICK_SECONDS)
            if worker in busy and kind == "note":
                watch.on_note(busy[worker], value)
            elif worker in busy and kind in ("result", "last"):
                self._dismiss([worker] if kind == "last" else [])
                yield busy.pop(worker), value
            elif worker in busy:
                del busy[worker]
                raise value
        for worker in list(busy):
            if lost := worker.fault(watch.patience):
                self._dismiss([worker])
                yield busy.pop(worker), lost

    def _worker(self, place: int) -> _Worker | None:
        """None while the first is still importing, for then a fork of it will be ready sooner than another."""
        if place in self._workers:
            return self._workers[place]
        if self._nurseries and self._nurseries[0].state == "awaited":
            return None
        device = self._names[place % len(self._names)]
        forks = (nursery.fork(device) for nursery in reversed(self._nurseries) if nursery.state == "ready")
        if forked := next(filter(None, forks), None):
            self._workers[place] = _Worker(forked, self._inbox)
        else:
            new = [Nursery(), Nursery()] if CAN_FORK and not self._nurseries else []
            self._nurseries += new
            self._workers[place] = _Worker(_interpreter(device, self._preload, self._log, new), self._inbox)
            self._workers[place].send(sys.path)
        return self._workers[place]

    def _dismiss(self, workers: list[_Worker]) -> None:
        self._workers = {place: worker for place, worker in self._workers.items() if worker not in workers}
        for worker in workers:
            worker.kill()
