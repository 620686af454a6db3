"""The numbers that a script prints or logs."""

import io
import logging
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from optadvisor import labelled
from optadvisor.targets.script.hooks import wrap
from optadvisor.targets.script.lines import users_variables

Listener = Callable[[str, bool], None]  # a line, and whether it is a progress bar's, which may be drawn again
LONGEST_LINE = 10_000
_BATCH_COUNTER = re.compile(r"\[ *\d+ */ *\d+ *\]")
_RUNNING_MEAN = re.compile(r"\S* *\( *([-+]?[\d.]+(?:e[-+]?\d+)?|nan|inf) *\)")
_BAR = re.compile(r"it/s|s/it|\d%\|")


class _Stream(io.TextIOWrapper):
    def __init__(self, handle: int, listener: Listener) -> None:
        super().__init__(io.FileIO(handle, "w", closefd=False), "utf-8", "replace", write_through=True)
        self._listener, self._rest = listener, ""

    def write(self, text: str) -> int:
        written = super().write(text)
        *lines, self._rest = re.split(r"[\r\n]", self._rest[-LONGEST_LINE:] + text)
        if _BAR.search(self._rest):  # it ends only when the next is drawn
            lines, self._rest = [*lines, self._rest], ""
        for line in filter(None, lines):
            self._listener(line, bool(_BAR.search(line)))
        return written


def listen(listener: Listener) -> None:
    sys.stdout, sys.stderr = _Stream(1, listener), _Stream(2, listener)
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        for handler in getattr(logger, "handlers", ()):  # of libraries that were imported ahead
            if type(handler) is logging.StreamHandler:
                handler.stream = sys.stderr

    def emit(original: Callable[..., None], handler: logging.Handler, record: logging.LogRecord) -> None:
        original(handler, record)
        for line in record.getMessage().splitlines():
            listener(line, False)

    wrap(logging.FileHandler, "emit", emit)


def numbers_in(line: str, *, exactly: Callable[[str], bool] = lambda label: False) -> list[tuple[str, float]]:
    """Those whose labels pass `exactly` are looked up in the script's variables, for the digits left out."""
    line, found = re.sub(labelled.COLOURS, "", line[:LONGEST_LINE]), []
    for number in labelled.in_line(line):
        text = line[number.start : number.end]
        # `Test: [3/50] Loss 0.41 (0.38)` gives one batch's loss, and then the mean so far.
        if _BATCH_COUNTER.search(line) and (mean := _RUNNING_MEAN.match(line, number.end)):
            text = mean[1]
        if number.label:
            value = float(text.replace(",", ""))
            found.append((number.label, _unrounded(text, value) if exactly(number.label) else value))
    return found


def _unrounded(text: str, value: float) -> float:
    if not (digits := re.fullmatch(r"[-+]?\d*\.(\d+)(?:e([-+]?\d+))?", text, re.IGNORECASE)):
        return value
    slack = 0.5001 * 10.0 ** (int(digits[2] or 0) - len(digits[1]))
    held = (number for _, variable in users_variables() for number in _numbers(variable))
    near = {number for number in held if abs(number - value) <= slack}
    return near.pop() if len(near) == 1 else value


def _numbers(variable: Any) -> Iterator[float]:
    for value in list(variable.values())[:100] if type(variable) is dict else [variable]:
        kind = type(value)
        if issubclass(kind, float | np.floating):
            yield float(value)
        elif kind is torch.Tensor and value.dim() == 0 and value.is_floating_point():
            yield value.item()
