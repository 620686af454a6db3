"""The child process in which the user's program runs, leaving no trace, and the pipe to it."""

import gc
import io
import logging
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
import warnings
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import cloudpickle
import psutil
import torch

from optadvisor import isolation
from optadvisor.errors import InputError
from optadvisor.isolation.system import succeeds_in_a_child
from optadvisor.targets.source import Source

ANSWERED = 86  # an exit code that a script is unlikely to use
LAST_LINES = 8
OUTPUT = "output.txt"


@dataclass(frozen=True)
class Died:
    how: str
    last_lines: str


def can_fork() -> bool:
    """CUDA does not survive a fork, nor do macOS's libraries."""
    if sys.platform != "linux" or torch.cuda.is_initialized():
        return False
    return not torch.cuda.device_count() or succeeds_in_a_child(lambda: not torch.cuda._is_in_bad_fork())


def _fork() -> int:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about other threads
        return os.fork()


def _death(code: int, scratch: Path) -> Died:
    how = f"exit code {code}" if code >= 0 else f"signal {signal.Signals(-code).name}"
    return Died(how, _last_lines(scratch))


def _last_lines(scratch: Path) -> str:
    with (scratch / OUTPUT).open("a+b") as output:
        output.seek(max(0, output.tell() - 4_000))
        lines = [line for line in output.read().decode(errors="replace").splitlines() if line.strip()]
    shown = "".join(f"\n    {line[:300]}" for line in lines[-LAST_LINES:])
    return f"\nIts last lines were:{shown}" if shown else ""


def _kill_children(pid: int) -> None:
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


class Channel:
    """The child's end."""

    def __init__(self, incoming: BinaryIO, outgoing: BinaryIO, scratch: Path) -> None:
        self._incoming, self._outgoing, self._scratch = incoming, outgoing, scratch
        self._owner = os.getpid()
        self._is_copy = False

    @property
    def is_ours(self) -> bool:
        """False in a loader's worker, which inherits every hook."""
        return os.getpid() == self._owner

    @property
    def can_be_copied(self) -> bool:
        """A fork would lose the threads, and share the processes."""
        threads = [each for each in threading.enumerate() if type(each).__name__ != "TMonitor"]  # tqdm's
        in_group = torch.distributed.is_available() and torch.distributed.is_initialized()
        return len(threads) == 1 and not multiprocessing.active_children() and not in_group and can_fork()

    def last_lines(self) -> str:
        return _last_lines(self._scratch)

    def note(self, value: object) -> None:
        self._send("note", value)

    def finish(self, value: object) -> NoReturn:
        """Answer and end at once, so that nothing of the script's can carry on."""
        self._send("again" if self._is_copy else "last", value)
        if multiprocessing.active_children():
            _kill_children(os.getpid())
        os._exit(ANSWERED)

    def next_request(self) -> Any:
        """Returns once for each request, each time in a copy of this process, where it can be copied."""
        can_be_copied = self.can_be_copied
        gc.freeze()  # or each copy's collector would touch, and so copy, every page
        while True:
            try:
                request = pickle.load(self._incoming)
            except EOFError:
                os._exit(ANSWERED)
            if not can_be_copied:
                return request
            with ExitStack() as stack:
                scratch = stack.enter_context(isolation.Scratch())
                if not (copy := _fork()):
                    self._held = stack.pop_all()
                    self._owner, self._scratch, self._is_copy = os.getpid(), scratch.path, True
                    _redirect_output(scratch.path)
                    isolation.enter(scratch.path)
                    return request
                code = os.waitstatus_to_exitcode(os.waitpid(copy, 0)[1])
                if code != ANSWERED:
                    self._send("again", _death(code, scratch.path))

    def _send(self, kind: str, value: object) -> None:
        try:
            self._outgoing.write(pickle.dumps((kind, value)))
            self._outgoing.flush()
        except OSError:  # the parent has gone
            os._exit(ANSWERED)


@dataclass(frozen=True)
class Order:
    source: Source
    device: str
    work: Callable[[Channel], None]


def _redirect_output(scratch: Path) -> None:
    with Path(os.devnull).open("rb") as nothing, (scratch / OUTPUT).open("ab") as output:
        os.dup2(nothing.fileno(), 0)
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)


def _choose_device(device: str) -> None:
    """The script picks its own, so it is shown only the one that it may have."""
    kind, _, index = device.partition(":")
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # or cuBLAS need not repeat
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if kind == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    elif kind == "cuda" or (kind == "auto" and visible != ""):
        os.environ["CUDA_VISIBLE_DEVICES"] = visible.split(",")[int(index or 0)] if visible else index or "0"


def _serve(order: Order, incoming: BinaryIO, outgoing: BinaryIO, scratch: Path) -> NoReturn:
    channel, source = Channel(incoming, outgoing, scratch), order.source
    try:
        gc.freeze()
        _redirect_output(scratch)
        torch.set_num_threads(1)
        if Path(source.folder).is_dir():
            os.chdir(source.folder)
        if not source.in_memory:
            _choose_device(order.device)
            logging.root.handlers.clear()
        isolation.enter(scratch, None if source.in_memory else source.path, source.arguments)
        order.work(channel)
    except InputError as error:
        channel.finish(error)
    except BaseException:
        channel.finish(RuntimeError(f"A probe failed:\n{traceback.format_exc()}"))
    finally:
        os._exit(1)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Also takes classes that were defined in a notebook, and weak references."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is weakref.ref:
            return weakref.ref, (value() if value() is not None else set(),)  # or one that dies at once
        return super().reducer_override(value)


def _unpack_and_work(packed: bytes, channel: Channel) -> None:
    """Only once the process is isolated, as unpacking may start CUDA and its threads."""
    pickle.loads(packed)(channel)


class Process:
    """The parent's end."""

    _open: set["Process"] = set()

    def __init__(self, order: Order) -> None:
        self.is_spent = False
        self._stack = ExitStack()
        self._scratch = self._stack.enter_context(isolation.Scratch()).path
        self._wait: Callable[[], int]
        try:
            (self._by_fork if can_fork() else self._afresh)(order)
        except BaseException:
            self._stack.close()
            raise
        Process._open.add(self)

    def _by_fork(self, order: Order) -> None:
        (its_incoming, outgoing), (incoming, its_outgoing) = os.pipe(), os.pipe()

        def fork() -> None:
            self.pid = _fork()
            if not self.pid:
                others = [pipe.fileno() for other in Process._open for pipe in other._pipes]
                for handle in (incoming, outgoing, *others):  # or no child would see its parent go
                    os.close(handle)
                _serve(order, os.fdopen(its_incoming, "rb"), os.fdopen(its_outgoing, "wb"), self._scratch)

        # From a new thread, which has no OpenMP pool for the child to wait on, and none of torch's modes.
        (thread := threading.Thread(target=fork)).start()
        thread.join()
        os.close(its_incoming)
        os.close(its_outgoing)
        self._pipes = (os.fdopen(incoming, "rb"), os.fdopen(outgoing, "wb"))
        self._wait = lambda: os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])

    def _afresh(self, order: Order) -> None:
        try:
            _Packer(packed := io.BytesIO()).dump(order.work)
        except Exception as error:
            raise InputError(
                f"Probes run in a process of their own, and your objects cannot be sent there: {error}. "
                "Call recommend before the model first uses the GPU, or give the script's path instead."
            ) from error
        command = [sys.executable, "-P", "-c", f"from {__name__} import main; main({str(self._scratch)!a})"]
        environment = {"PYTHONHASHSEED": "0", **os.environ}
        with (self._scratch / OUTPUT).open("ab") as output:
            child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=output, env=environment
            )
        self.pid, self._wait = child.pid, child.wait
        self._pipes = (child.stdout, child.stdin)  # type: ignore[assignment]
        self.send(sys.path)
        self.send(replace(order, work=partial(_unpack_and_work, packed.getvalue())))

    def send(self, value: object) -> None:
        with suppress(OSError):  # `answer` finds that it has died
            self._pipes[1].write(pickle.dumps(value))
            self._pipes[1].flush()

    def answer(self, on_note: Callable[[Any], None]) -> Any:
        """What the child finished with, or `Died`. An exception that it sends is raised."""
        kind = "note"
        try:
            while kind == "note":
                kind, value = pickle.load(self._pipes[0])
                if kind == "note":
                    on_note(value)
        except (EOFError, pickle.UnpicklingError):
            code = self._wait()
            self._wait, value = lambda: code, _death(code, self._scratch)
            self.pid = 0
        finally:
            if kind != "again":
                self.close()
        if isinstance(value, Exception):
            raise value
        return value

    def close(self) -> None:
        if self.is_spent:
            return
        self.is_spent = True
        Process._open.discard(self)
        if self.pid:
            _kill_children(self.pid)
            with suppress(psutil.Error):
                psutil.Process(self.pid).kill()
        self._wait()
        for pipe in self._pipes:
            with suppress(OSError):
                pipe.close()
        self._stack.close()


def main(scratch: str) -> None:
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.path += [entry for entry in pickle.load(incoming) if entry not in sys.path]
    _serve(pickle.load(incoming), incoming, outgoing, Path(scratch))
