"""A stand-in for good: the script's checkpoints hold its state, and the script's logs show its rate."""

import ctypes
import functools
import linecache
import re
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from optadvisor.errors import InputError
from optadvisor.targets.script.facts import Understanding
from optadvisor.targets.script.hooks import wrap
from optadvisor.targets.script.lines import Line, line_of
from optadvisor.targets.script.rates import WatchedGroup, machinery_at, watch_rates
from optadvisor.trials.script.stand_in import KEY, Closure, Replaced, Rescaled, StandIn, Step, replace_step

_SCALES_RATE = re.compile(r"""["']lr["']\s*\]\s*[*/]=""")
_COPIES_VARIABLE = re.compile(r"""["']lr["']\s*\]\s*=\s*(\w+)\s*(#.*)?$""")


def say(text: str) -> None:
    print(f"optadvisor: {text}", file=sys.stderr, flush=True)


class InPlace:
    """The host's groups go on holding the script's own rates, so that its schedule is undisturbed."""

    def __init__(self, standing: StandIn, known: Understanding) -> None:
        self.standing, self._known = standing, known
        self._is_stepping = False
        self._is_ahead = True  # the script has moved on to the next step's rate
        self._rebound: tuple[float, float] | None = None  # what a variable was given, and what it had held
        optimizer = standing.optimizer
        replace_step(optimizer, self._step)
        watch_rates(optimizer, self)
        wrap(optimizer, "state_dict", self._save)
        wrap(optimizer, "load_state_dict", self._load)
        _show_true_rates_in_schedulers()

    def _step(self, original: Step, closure: Closure) -> Any:
        self._is_stepping = self._is_ahead = True
        try:
            return self.standing.step(original, closure)
        finally:
            self._is_stepping = self._is_ahead = False

    def read(self, place: int, rate: float, frame: FrameType | None) -> float:
        is_own_step = self._is_stepping and isinstance(self.standing, Rescaled)
        if is_own_step or machinery_at(frame):
            return rate
        return self.standing.true_rate(place, rate, max(0, self.standing.taken - (not self._is_ahead)))

    def written(self, place: int, rate: float, frame: FrameType) -> float:
        if self._is_stepping:
            return rate
        self._is_ahead = True
        if machinery_at(frame) or not (line := line_of(frame)):
            return rate
        if self._rebound and rate is self._rebound[0]:
            return self._rebound[1]
        if line.text in self._known.relative_writes or _SCALES_RATE.search(line.text):
            return rate / self.standing.factor if isinstance(self.standing, Rescaled) else rate
        if len(self._known.hand_set) == 1 and (name := _passing_variable(line)):
            self._rebound = self.standing.true_rate(place, rate, self.standing.taken) * 1.0, rate
            _rebind(frame, name, self._rebound[0])
        return rate

    def _save(self, original: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        return self.standing.state_dict(original()) if isinstance(self.standing, Replaced) else original()

    def _load(self, original: Callable[[dict[str, Any]], None], state_dict: dict[str, Any]) -> None:
        standing, made_by = self.standing, state_dict["param_groups"][0].get(KEY, {}).get("optimizer")
        if made_by not in (None, standing.settings.optimizer):
            raise InputError(
                f"The checkpoint holds the state of {made_by}, which these settings cannot go on from. "
                "Train with the run and the option that made it, or start without it."
            )
        if isinstance(standing, Replaced):
            if made_by is None and state_dict["state"]:
                say(
                    "The checkpoint holds the old optimizer's state. The new one and its schedule start afresh."
                )
            state_dict = standing.load_state_dict(state_dict)
        original(state_dict)
        watch_rates(standing.optimizer, self)
        self._is_ahead = True


def put_in_place(standing: StandIn, known: Understanding) -> None:
    """A later call replaces an earlier one."""
    attributes = vars(standing.optimizer)
    if "_advised" in attributes:
        attributes["_advised"].standing = standing
    else:
        attributes["_advised"] = InPlace(standing, known)


@functools.cache
def _show_true_rates_in_schedulers() -> None:
    def last_rates(original: Callable[[LRScheduler], Any], scheduler: LRScheduler) -> Any:
        optimizer: Optimizer = scheduler.optimizer
        groups = [group for group in optimizer.param_groups if isinstance(group, WatchedGroup)]
        return [group.shown_rate() for group in groups] or original(scheduler)

    wrap(LRScheduler, "get_last_lr", last_rates)


@functools.cache
def _passing_variable(line: Line) -> str | None:
    """The `lr` of `lr = get_lr(step)` and `group["lr"] = lr`, which is worked out anew each time, and logged."""
    if not (copied := _COPIES_VARIABLE.search(line.text)):
        return None
    name, code = copied[1], "".join(linecache.getlines(line.file)[max(0, line.number - 6) : line.number])
    values = re.findall(rf"^\s+{name}\s*=\s*(.+)", code, re.MULTILINE)
    is_fresh = values and not any(re.search(rf"(?<![\w.]){name}\b", value) for value in values)
    return name if is_fresh else None


def _rebind(frame: FrameType, name: str, value: float) -> None:
    if name in frame.f_locals:
        frame.f_locals[name] = value
        if sys.version_info < (3, 13):  # where a function's `f_locals` is a copy
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))
