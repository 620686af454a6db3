"""A worker process: reads jobs from its standard input, and answers on its standard output."""

import gc
import importlib
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO, NoReturn

import psutil

from optadvisor.errors import AdvisorError
from optadvisor.execution.interface import Job
from optadvisor.execution.nursery import become_nursery, footprint
from optadvisor.slot import Slot


def kill_tree(pid: int) -> None:
    """End a worker and everything it started, such as loader workers."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
        return
    with suppress(psutil.Error):
        worker = psutil.Process(pid)
        for process in [*worker.children(recursive=True), worker]:
            process.kill()


def _receive(pipe: BinaryIO, jobs: queue.SimpleQueue[bytes]) -> None:
    # The pipe closes however the parent ends, `kill -9` included, so no worker outlives it.
    try:
        while True:
            jobs.put(pickle.load(pipe))
    finally:
        kill_tree(os.getpid())


class _Server:
    def __init__(self, device: str, incoming: BinaryIO, outgoing: BinaryIO) -> None:
        self._outgoing, self._is_spent = outgoing, False
        self._slot = Slot(device, partial(self._send, "note"), self._retire)
        self._jobs: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=_receive, args=(incoming, self._jobs), daemon=True).start()

    def _retire(self) -> None:
        self._is_spent = True

    def _send(self, kind: str, value: Any) -> None:
        self._outgoing.write(pickle.dumps((kind, value)))
        self._outgoing.flush()

    def serve_one(self, before_answering: Callable[[], None] = lambda: None) -> None:
        job: Job = pickle.loads(self._jobs.get())
        try:
            result = job(self._slot)
            before_answering()
            self._send("last" if self._is_spent else "result", result)
        except AdvisorError as error:
            self._send("error", error)
        except Exception:
            self._send("error", RuntimeError(f"A worker failed:\n{traceback.format_exc()}"))

    def serve(self) -> NoReturn:
        while True:
            self.serve_one()


def _serve_forked(device: str, incoming: int, outgoing: int) -> NoReturn:
    _Server(device, os.fdopen(incoming, "rb"), os.fdopen(outgoing, "wb")).serve()


def main(device: str, nurseries: str, *preloaded: str) -> None:
    """`nurseries` may hold two sockets: for a copy with the imports done, and one with the first job done too."""
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # From here on, whatever a model file prints goes to the log, and it cannot read our jobs.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path += [entry for entry in pickle.load(incoming) if entry not in sys.path]
    server = _Server(device, incoming, outgoing)
    gc.disable()  # imports make no garbage, and a tenth of their time goes in looking for it
    for module in preloaded:
        importlib.import_module(module)
    gc.freeze()
    gc.enable()
    if nurseries:
        imported, loaded = map(int, nurseries.split())
        os.set_inheritable(loaded, False)
        pipes = incoming.fileno(), outgoing.fileno()
        become_nursery(imported, (*pipes, loaded), _serve_forked)
        clean = footprint()

        def copy_if_clean() -> None:
            if footprint() == clean:
                become_nursery(loaded, pipes, _serve_forked)

        server.serve_one(copy_if_clean)
    server.serve()


if __name__ == "__main__":
    main(*sys.argv[1:])
