"""The user's own optimizer in a probe: on its real schedule in small, at a multiple of its rate and decay."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from optadvisor.optim.setups import set_option
from optadvisor.targets.profile import CurrentSetup
from optadvisor.trials.values import Settings

COUNTED_IN_STEPS = ("warmup_steps", "total_steps", "switch_step")  # a schedule that an optimizer keeps itself


class Squeeze:
    """Sets the options of the optimizer's `groups` for each step of a probe of `steps` of `real_steps`."""

    def __init__(
        self,
        groups: Sequence[dict[str, Any]],
        current: CurrentSetup,
        settings: Settings,
        steps: int,
        real_steps: int,
    ) -> None:
        self._groups = groups
        self.is_needed = steps != real_steps
        self._options = current.curve.squeezed(steps) if current.curve and self.is_needed else {}
        self._factors, options = current.changes(settings.lr, settings.weight_decay)
        for group in groups:
            group.update({name: value for name, value in options.items() if name in group})
            for name in COUNTED_IN_STEPS:
                if type(group.get(name)) is int and group[name]:
                    group[name] = max(1, round(group[name] * steps / real_steps))

    @contextmanager
    def at(self, step: int) -> Iterator[None]:
        """Around the optimizer's step alone, so that no scheduler of the user's sees the factors."""
        for (place, option), values in self._options.items():
            set_option(self._groups[place], option, values[min(step, len(values) - 1)])
        kept = [
            (group, name, group[name]) for group in self._groups for name in self._factors if group.get(name)
        ]
        for group, name, value in kept:
            group[name] = value * self._factors[name]
        try:
            yield
        finally:
            for group, name, value in kept:
                group[name] = value
