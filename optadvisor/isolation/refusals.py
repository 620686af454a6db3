"""Stopping a probe at what cannot be diverted, and saying where in the user's code that was."""

import linecache
import os
import traceback
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import NoReturn

from optadvisor.files import is_users

WRITE_REMEDY = "Have it write to a new file in its working folder, or turn that output off."
_refused: list[str] = []
_denials: list[str] = []


class Undivertible(BaseException):
    """Not an `Exception`, so that a script's own `except Exception` does not carry on without its file."""


def refuse(what: str, remedy: str) -> NoReturn:
    _refused.append(_sentence(what, traceback.walk_stack(None), remedy))
    raise Undivertible(_refused[-1])


def expect_denials(*codes: int) -> None:
    """Name the errors by which the system refuses a write in this layer."""
    _denials[:] = map(os.strerror, codes)


def explain(error: BaseException | None) -> str | None:
    """Why the probe must stop, if the cause is something that could not be diverted."""
    if _refused:
        return _refused[0]
    for cause in reversed(list(_chain(error))):
        frames = reversed(list(traceback.walk_tb(cause.__traceback__)))
        if isinstance(cause, Undivertible | Unsent):
            return str(cause)
        path = getattr(cause, "filename", None)
        is_unreadable = isinstance(path, str) and os.path.lexists(path) and not os.access(path, os.R_OK)
        if any(denial in str(cause) for denial in _denials) and not is_unreadable:
            what = f"write to {path}" if path else f"write ({str(cause).strip().splitlines()[-1]})"
            return _sentence(what, frames, WRITE_REMEDY)
    return None


class Unsent(Exception):  # not an OSError, which clients retry for minutes
    """A script may carry on without having sent something, as it would with no network."""

    @classmethod
    def of(cls, what: str, remedy: str) -> "Unsent":
        return cls(_sentence(what, traceback.walk_stack(None), remedy))


def _sentence(what: str, innermost_first: Iterable[tuple[FrameType, int]], remedy: str) -> str:
    lines = [(frame.f_code.co_filename, line) for frame, line in innermost_first]
    where = "The script"
    if found := next((place for place in lines if is_users(place[0])), None):
        where = f"{found[0]}, line {found[1]} (`{linecache.getline(*found).strip()}`)"
    return (
        f"{where} tried to {what}, which a probe cannot divert here. Nothing of yours was changed. {remedy}"
    )


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
