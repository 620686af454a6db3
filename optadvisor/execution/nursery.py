"""A warm process that forks workers on request, so that none imports torch or loads the data again."""

import os
import select
import signal
import socket
import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Literal

import psutil

CAN_FORK = sys.platform == "linux"  # macOS's libraries do not survive one
READY, LONGEST_MESSAGE = b"ready", 256


def footprint() -> tuple[int, int]:
    """A fork would lose any further thread, and share the position in any further open file."""
    process = psutil.Process()
    return process.num_threads(), process.num_fds()


def become_nursery(handle: int, private: Iterable[int], serve: Callable[[str, int, int], object]) -> None:
    """Leave a copy of this process listening on the socket. The copy closes the `private` descriptors."""
    with (
        socket.socket(fileno=handle) as line,
        warnings.catch_warnings(action="ignore"),
    ):  # about other threads
        if os.fork():
            line.send(READY)
            return
        handle = line.detach()
    try:
        os.setsid()  # it outlives the worker that it came from, and ends when the caller hangs up
        for descriptor in private:
            os.close(descriptor)
        _answer(socket.socket(fileno=handle), serve)
    finally:
        os._exit(0)


def _answer(line: socket.socket, serve: Callable[[str, int, int], object]) -> None:
    while True:
        message, pipes, _, _ = socket.recv_fds(line, LONGEST_MESSAGE, 2)
        if not message:
            return
        if not pipes:
            answer = os.waitstatus_to_exitcode(os.waitpid(int(message), 0)[1])
        elif not (answer := os.fork()):
            line.close()
            os.setsid()
            for pipe in pipes:
                os.set_inheritable(pipe, False)
            serve(message.decode(), *pipes)
            return
        for pipe in pipes:
            os.close(pipe)
        line.send(str(answer).encode())


class Nursery:
    """The caller's end. `theirs` is given to the worker that is to leave the copy."""

    def __init__(self) -> None:
        self._line, self.theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._state: Literal["awaited", "ready", "gone"] = "awaited"

    @property
    def state(self) -> str:
        if self._state == "awaited" and select.select([self._line], [], [], 0)[0]:
            self._state = "ready" if self._line.recv(LONGEST_MESSAGE) == READY else "gone"
        return self._state

    def ask(self, message: str, *pipes: int) -> int | None:
        with suppress(OSError, ValueError):
            socket.send_fds(self._line, [message.encode()], pipes)
            return int(self._line.recv(LONGEST_MESSAGE))
        self._state = "gone"
        return None

    def fork(self, device: str) -> "Forked | None":
        (its_incoming, outgoing), (incoming, its_outgoing) = os.pipe(), os.pipe()
        pid = self.ask(device, its_incoming, its_outgoing)
        for pipe in (its_incoming, its_outgoing, *(() if pid else (incoming, outgoing))):
            os.close(pipe)
        return Forked(self, pid, outgoing, incoming) if pid else None

    def close(self) -> None:
        self._line.close()
        self._state = "gone"


class Forked:
    """As much of `subprocess.Popen` as an executor uses."""

    def __init__(self, nursery: Nursery, pid: int, stdin: int, stdout: int) -> None:
        self.pid, self.stdin, self.stdout = pid, os.fdopen(stdin, "wb"), os.fdopen(stdout, "rb")
        self._nursery = nursery
        self._code: int | None = None

    def poll(self) -> int | None:
        with suppress(psutil.NoSuchProcess):
            if self._code is None and psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE:
                return None
        return self.wait()

    def wait(self) -> int:
        if self._code is None:
            code = self._nursery.ask(str(self.pid))
            self._code = -signal.SIGKILL if code is None else code
        return self._code
