"""The calls into the C library that Python does not wrap."""

import ctypes
import os
import warnings
from collections.abc import Callable
from functools import cache


@cache
def libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | bytes | os.PathLike[str] | None) -> int:
    """Call a function that reports failure as -1 with `errno`."""
    converted = [
        ctypes.c_long(each) if isinstance(each, int) else each and os.fsencode(each) for each in arguments
    ]
    result = getattr(libc(), name)(*converted)
    if result == -1:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def succeeds_in_a_child(attempt: Callable[[], bool]) -> bool:
    """Try what cannot be undone."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about other threads
        child = os.fork()
    if child == 0:
        code = 1
        try:
            code = 0 if attempt() else 1
        finally:
            os._exit(code)
    return os.waitpid(child, 0)[1] == 0
