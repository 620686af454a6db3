"""A worker process: reads jobs from its standard input, and answers on its standard output."""

import importlib
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from contextlib import suppress
from typing import Any, BinaryIO

import psutil

from optadvisor.errors import AdvisorError
from optadvisor.execution.interface import Job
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


def main(device: str, *preloaded: str) -> None:
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # From here on, whatever a model file prints goes to the log, and it cannot read our jobs.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path += [entry for entry in pickle.load(incoming) if entry not in sys.path]
    jobs: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(incoming, jobs), daemon=True).start()
    for module in preloaded:
        importlib.import_module(module)

    def send(kind: str, value: Any) -> None:
        outgoing.write(pickle.dumps((kind, value)))
        outgoing.flush()

    slot = Slot(device, lambda note: send("note", note))
    while True:
        job: Job = pickle.loads(jobs.get())
        try:
            send("result", job(slot))
        except AdvisorError as error:
            send("error", error)
        except Exception:
            send("error", RuntimeError(f"A worker failed:\n{traceback.format_exc()}"))


if __name__ == "__main__":
    main(*sys.argv[1:])
