"""Exports warn when the user's loop does not follow the schedule that was probed."""

import math
import warnings
from collections import deque
from typing import Any

from optadvisor.optim.schedule import WarmupSchedule


class LoopWatch:
    """Warns once if the loop sets the rate itself, or does not step the scheduler once an update."""

    def __init__(self, scheduler: WarmupSchedule) -> None:
        self._scheduler = scheduler
        self._position: int | None = None  # the scheduler's, at the last update
        self._moves: deque[int] = deque(maxlen=3)  # its steps between updates
        self._stalls = 0
        self._is_updating = self._has_warned = False
        scheduler.optimizer.register_step_pre_hook(self._before_update)
        scheduler.optimizer.register_step_post_hook(self._after_update)

    def _before_update(self, *_: Any) -> None:
        # A `step` that calls its parent's runs the hooks twice.
        if not self._is_updating and not self._has_warned and (fault := self._rates() or self._pace()):
            self._has_warned = True
            warnings.warn(f"This is not the schedule that optadvisor measured. {fault}", stacklevel=2)
        self._is_updating = True

    def _after_update(self, *_: Any) -> None:
        self._is_updating = False

    def _rates(self) -> str | None:
        pairs = zip(self._scheduler.optimizer.param_groups, self._scheduler.get_last_lr(), strict=False)
        for group, rate in pairs:
            are_numbers = isinstance(rate, int | float) and isinstance(group["lr"], int | float)
            if are_numbers and not math.isclose(group["lr"], rate):
                return (
                    f"Your loop has overwritten the learning rate: it is {group['lr']:.3g}, where the scheduler "
                    f"set {rate:.3g}. Remove your other scheduler, or the lines that set `lr`. To resume a run, "
                    "load the scheduler's state as well as the optimizer's."
                )
        return None

    def _pace(self) -> str | None:
        scheduler, before, self._position = self._scheduler, self._position, self._scheduler.last_epoch
        if before is None or (scheduler.shape == "constant" and not scheduler.warmup):
            return None
        self._moves.append(move := scheduler.last_epoch - before)
        self._stalls += move == 0
        if self._stalls > 1:
            return (
                "Your loop does not step the scheduler at every update: perhaps never, or once an epoch. "
                "Call scheduler.step() after each optimizer.step()."
            )
        # Single jumps are harmless: a resumed run makes one, and so does an update that a GradScaler skips.
        if move > 1 and self._moves.count(move) == self._moves.maxlen:
            return (
                f"Your loop steps the scheduler {move} times an update, so the schedule will end early. Step it "
                "only when the optimizer steps. Under accelerate, which steps it once for each process, leave "
                "it out of accelerator.prepare()."
            )
        return None
