"""Reading a script's real schedule off its optimizers, whoever sets their rates."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from optadvisor.targets.schedule import Key, ScheduleCurve, curve_of, read_options
from optadvisor.targets.script.hooks import wrap
from optadvisor.targets.script.lines import Line, running_line
from optadvisor.targets.script.rates import machinery_at, watch_rates

MOST_READINGS = 5_000
SETTINGS_KEPT = 8


class _Read(float):
    """A rate that the script has read, and whatever it works out from one."""

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


def _keeping_the_mark(name: str) -> Callable[[float, Any], Any]:
    def operate(rate: float, other: Any) -> Any:
        result = getattr(float, name)(rate, other)
        return result if result is NotImplemented else _Read(result)

    return operate


for _name in ("__mul__", "__rmul__", "__truediv__", "__add__", "__radd__", "__sub__"):
    setattr(_Read, _name, _keeping_the_mark(_name))


class ScheduleReader:
    def __init__(self, steps_taken: Callable[[], int], *, marks_reads: bool) -> None:
        self._steps_taken, self._marks_reads = steps_taken, marks_reads
        self.scheduler_lines: dict[object, dict[Line | None, None]] = {}
        self.is_set_by_hand = False
        self.set_after: set[int] = set()  # the first few numbers of steps after which a rate was set
        self.hand_lines: dict[Line, None] = {}
        self.relative_writes: set[str] = set()
        self.plateau: ReduceLROnPlateau | None = None
        self._stepped: dict[object, list[int]] = {}
        self._readings: dict[Optimizer, dict[int, dict[Key, float]]] = {}
        wrap(ReduceLROnPlateau, "step", self._hold_plateau)

    def watch(self, optimizer: Optimizer) -> None:
        watch_rates(optimizer, self)
        optimizer.register_load_state_dict_post_hook(lambda loaded: watch_rates(loaded, self))

    def _hold_plateau(self, _: object, scheduler: ReduceLROnPlateau, *__: object, **___: object) -> None:
        """Frozen weights are on a plateau, and the real ones need not be."""
        self.plateau = scheduler
        self.scheduler_lines.setdefault(scheduler, {})[running_line()] = None

    def read(self, place: int, rate: float, frame: FrameType | None) -> float:
        return _Read(rate) if self._marks_reads and machinery_at(frame) is None else rate

    def written(self, place: int, rate: float, frame: FrameType) -> float:
        owner = machinery_at(frame)
        self.is_set_by_hand |= owner is None
        if len(self.set_after) < SETTINGS_KEPT and not isinstance(owner, Optimizer):
            self.set_after.add(self._steps_taken())
        if owner is None and (line := running_line()):
            self.hand_lines[line] = None
            if isinstance(rate, _Read):
                self.relative_writes.add(line.text)
        elif owner is not None and not place and not isinstance(owner, Optimizer):
            scheduler = _outermost_scheduler() or owner
            self.scheduler_lines.setdefault(scheduler, {})[running_line()] = None
            if steps := self._steps_taken():
                self._stepped[scheduler] = [*self._stepped.get(scheduler, ())[-1:], steps]
        return float(rate)

    @property
    def schedulers(self) -> list[object]:
        """Without those that are parts of another."""
        parts = [part for each in self.scheduler_lines for part in getattr(each, "_schedulers", ())]
        return [scheduler for scheduler in self.scheduler_lines if scheduler not in parts]

    def cadences(self) -> list[tuple[LRScheduler, int]] | None:
        """Each scheduler with the updates between its steps, if that is all there is to the schedule."""
        found = []
        for scheduler in self.schedulers:
            if scheduler is self.plateau:
                continue
            stepped, (*_, line) = self._stepped.get(scheduler, []), self.scheduler_lines[scheduler]
            is_regular = (
                len(stepped) == 2 and stepped[0] < stepped[1] and not stepped[1] % (stepped[1] - stepped[0])
            )
            if not (is_regular and isinstance(scheduler, LRScheduler) and line and ".step()" in line.text):
                return None
            found.append((scheduler, stepped[1] - stepped[0]))
        return found

    def record(self, step: int, optimizers: Sequence[Optimizer], length: int | None) -> None:
        if step % _stride(length) == 0 or step + 1 == length:
            for optimizer in optimizers:
                groups = [dict(group) for group in optimizer.param_groups]
                self._readings.setdefault(optimizer, {})[step] = read_options(groups)

    def extend(
        self, cadences: Sequence[tuple[Any, int]], optimizers: Sequence[Optimizer], length: int
    ) -> None:
        """Step the schedulers to the end, without the script. They have had their step for the last update."""
        for optimizer in optimizers:
            optimizer.param_groups[:] = map(dict, optimizer.param_groups)
        with warnings.catch_warnings(action="ignore"):
            for step in range(self._steps_taken(), length if cadences else 0):
                self.record(step, optimizers, length)
                for scheduler, interval in cadences:
                    if (step + 1) % interval == 0 and step + 1 < length:
                        scheduler.step()

    def curve(self, optimizer: Optimizer, length: int) -> ScheduleCurve | None:
        """Past the last reading, the rate is taken to hold."""
        readings = {step: read for step, read in self._readings.get(optimizer, {}).items() if step < length}
        return curve_of(readings | {length - 1: readings[max(readings)]}) if readings else None

    def first_reading(self, optimizer: Optimizer) -> list[dict[str, float]]:
        """Its groups' options, before the schedule moved them."""
        first = next(iter(self._readings[optimizer].values()))
        places = range(len(optimizer.param_groups))
        return [{name: value for (at, name), value in first.items() if at == place} for place in places]


def _stride(length: int | None) -> int:
    return max(1, (length or 0) // MOST_READINGS)


def _outermost_scheduler() -> LRScheduler | None:
    frame, found = inspect.currentframe(), None
    while frame:
        if frame.f_code.co_name in ("step", "__init__") and isinstance(
            owner := frame.f_locals.get("self"), LRScheduler
        ):
            found = owner
        frame = frame.f_back
    return found
