"""Seeing who reads and who sets an optimizer's rate."""

import inspect
from types import FrameType
from typing import Any, Protocol

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from optadvisor.targets.script.lines import line_of

FRAMES_TO_A_SCHEDULER = 4  # through its helpers and comprehensions


class RateWatcher(Protocol):
    def read(self, place: int, rate: float, frame: FrameType | None) -> float:
        """What the reader gets, where the group holds `rate`."""

    def written(self, place: int, rate: float, frame: FrameType) -> float:
        """What the group is to hold."""


class WatchedGroup(dict[str, Any]):
    """One of `param_groups`. It is saved and copied as a plain dict of what it holds."""

    def __init__(self, group: dict[str, Any], place: int, watcher: RateWatcher) -> None:
        super().__init__(group)
        self._place, self._watcher = place, watcher

    def __getitem__(self, key: str) -> Any:
        return self._shown(key, super().__getitem__(key))

    def get(self, key: str, default: Any = None) -> Any:
        return self._shown(key, super().get(key, default))

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "lr" and isinstance(value, float | int):
            value = self._watcher.written(self._place, value, _caller(2))
        super().__setitem__(key, value)

    def shown_rate(self) -> Any:
        """As a logger would read it."""
        rate = super().__getitem__("lr")
        return self._watcher.read(self._place, rate, None) if isinstance(rate, float | int) else rate

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)

    def _shown(self, key: str, value: Any) -> Any:
        if key == "lr" and isinstance(value, float | int):
            return self._watcher.read(self._place, value, _caller(3))
        return value


def _caller(depth: int) -> FrameType:
    frame = inspect.currentframe()
    for _ in range(depth):
        frame = frame and frame.f_back
    assert frame
    return frame


def watch_rates(optimizer: Optimizer, watcher: RateWatcher) -> None:
    groups = optimizer.param_groups
    groups[:] = [WatchedGroup(group, place, watcher) for place, group in enumerate(groups)]


def machinery_at(frame: FrameType | None) -> object | None:
    """The optimizer or the scheduler whose method this is, as against code that logs or sets a rate by hand."""
    for _ in range(FRAMES_TO_A_SCHEDULER):
        if frame is None:
            break
        owner = frame.f_locals.get("self") if frame.f_code.co_varnames[:1] == ("self",) else None
        is_users = line_of(frame) is not None
        if isinstance(owner, LRScheduler | Optimizer):
            return owner
        if "Scheduler" in type(owner).__name__ and not is_users:  # such as timm's
            return owner
        if is_users and not frame.f_code.co_name.endswith(("comp>", "<genexpr>")):
            break
        frame = frame.f_back
    return None
