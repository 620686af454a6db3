"""The user's own lines: which one is running, and what their text shows."""

import ast
import functools
import inspect
import linecache
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from optadvisor.files import is_users

_is_users = functools.cache(is_users)
SETS_RATE = re.compile(r"""\[\s*["']lr["']\s*\]\s*[-+*/]?=(?!=)""")
STOPS_EARLY = re.compile(r"patience|early_?stop", re.IGNORECASE)
_METRIC = re.compile(r"loss|acc(?!um|el)|best|patience|metric|score|improve|plateau|bad_|wait", re.IGNORECASE)
_RATE = re.compile(r"(?<![a-z])(lr|learning_rate)(?![a-z])", re.IGNORECASE)
_EPOCH = re.compile(r"e|ep|(\w+_)?epoch(_(i|idx|index|id|num|number))?")


class Line(NamedTuple):
    file: str
    number: int

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.number).strip()


def users_frames() -> Iterator[FrameType]:
    """The innermost first."""
    frame = inspect.currentframe()
    while frame:
        if _is_users(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def line_of(frame: FrameType) -> Line | None:
    return Line(frame.f_code.co_filename, frame.f_lineno) if _is_users(frame.f_code.co_filename) else None


def running_line() -> Line | None:
    return next(map(line_of, users_frames()), None)


def users_variables() -> Iterator[tuple[str, Any]]:
    for frame in users_frames():
        yield from list(frame.f_locals.items())


def epoch_counter() -> int | None:
    """For a loop that batches its data by hand."""
    return next((n for name, n in users_variables() if type(n) is int and _EPOCH.fullmatch(name)), None)


def users_files(script: Path, folder: Path) -> list[Path]:
    """The script, and the modules of the user's that it has imported from beside it or from its working folder."""
    named = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    files = {Path(name) for name in named if isinstance(name, str) and _is_users(name)}
    beside = {file for file in files if file.is_relative_to(script.parent) or file.is_relative_to(folder)}
    return sorted(file for file in {script, *beside} if file.suffix == ".py" and file.is_file())


def rate_follows_a_metric(code: bytes) -> bool:
    """Whether it changes a rate under a condition such as `if val_loss > best`."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.If) and _METRIC.search(ast.unparse(node.test)):
            for inner in (inner for branch in (*node.body, *node.orelse) for inner in ast.walk(branch)):
                changed = [getattr(inner, "target", None), *getattr(inner, "targets", ())]
                if isinstance(inner, ast.Expr) and isinstance(inner.value, ast.Call):
                    changed = [inner.value.func]
                if any(part and _RATE.search(ast.unparse(part)) for part in changed):
                    return True
    return False
