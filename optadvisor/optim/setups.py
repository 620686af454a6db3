"""The user's own set-up: taking it apart, and building it again. Exports embed this code."""

import bisect
import pathlib
import pkgutil
import sys
from typing import Any

import torch

from optadvisor.optim.groups import groups_by_name


def setup_parts(value: Any) -> tuple[list[Any], dict[str, Any]]:
    """The optimizers and schedulers, and from Lightning's dicts the options that go with them."""
    parts, options = list[Any](), dict[str, Any]()
    if isinstance(value, dict):
        options = {key: value[key] for key in ("interval", "frequency", "monitor") if key in value}
        value = [value.get(key) for key in ("optimizer", "lr_scheduler", "scheduler")]
    if not isinstance(value, list | tuple):
        return [] if value is None else [value], options
    for its_parts, its_options in map(setup_parts, value):
        parts, options = parts + its_parts, options | its_options
    return parts, options


class RecordedSchedule(torch.optim.lr_scheduler.LRScheduler):
    """Sets the options that your own scheduler set, from a record of them. Step it once an update."""

    def __init__(
        self, optimizer: torch.optim.Optimizer, curve: Any, steps: int, factors: dict[str, float]
    ) -> None:
        self.curve, self.steps, self.factors = curve, steps, factors
        super().__init__(optimizer)

    def get_lr(self) -> list[float | torch.Tensor]:
        groups = self.optimizer.param_groups
        for track in self.curve["tracks"] if self.curve else ():
            knots = self.curve["knots"]
            place = min(self.last_epoch * (knots[-1] + 1) / self.steps, knots[-1])
            after = max(1, bisect.bisect_left(knots, place))
            along = (place - knots[after - 1]) / (knots[after] - knots[after - 1])
            share = (1 - along) * track["shape"][after - 1] + along * track["shape"][after]
            for group, option, peak in track["peaks"]:
                set_option(groups[group], option, peak * share * self.factors.get(option, 1))
        return [group["lr"] for group in groups]


def set_option(group: dict[str, Any], option: str, value: float) -> None:
    if option == "beta1":
        group["betas"] = (value, *group["betas"][1:])
    else:
        group[option] = value


def loaded_function(name: str) -> Any:
    """The function "module:name", if its file has been loaded, as a module or as the main script."""
    wanted, _, function = name.partition(":")
    for module in map(sys.modules.get, (wanted, "__main__")):
        file = pathlib.Path(getattr(module, "__file__", None) or "").stem
        found = (
            getattr(module, function, None) if module is sys.modules.get(wanted) or file == wanted else None
        )
        # An export that was imported there under the same name is not it.
        if module and getattr(found, "__module__", None) == module.__name__:
            return found
    return None


def your_class(name: str) -> Any:
    """The class "module:name", without running its file a second time."""
    return loaded_function(name) or pkgutil.resolve_name(name)


_calls: list[None] = []  # of `your_setup`, until the outermost one ends


def your_setup(model: torch.nn.Module, steps: int, record: dict[str, Any]) -> tuple[Any, Any]:
    """From your own function if it is loaded. Otherwise, or if it leads back here, from what it built before."""
    is_outermost = not _calls
    function = loaded_function(record["function"]) if is_outermost else None
    if is_outermost and not function and not record["optimizer"]:
        function = pkgutil.resolve_name(record["function"])
    _calls.append(None)
    try:
        parts = setup_parts(function(model, steps))[0] if function else _rebuilt(model, record)
        led_back = is_outermost and len(_calls) > 1
    finally:
        if is_outermost:
            _calls.clear()
    optimizer = next(part for part in parts if isinstance(part, torch.optim.Optimizer))
    scheduler = next((part for part in parts if part is not optimizer), None)
    if led_back:
        return optimizer, scheduler
    for group in optimizer.param_groups:
        group.update(
            {name: group[name] * factor for name, factor in record["factors"].items() if name in group}
        )
        group.update(record["options"])
    is_as_it_was = record["interval"] == 1 and not record["factors"]
    if scheduler and (is_as_it_was or record["plateau"]):
        return optimizer, scheduler
    return optimizer, RecordedSchedule(optimizer, record["curve"], steps, record["factors"])


def _rebuilt(model: torch.nn.Module, record: dict[str, Any]) -> list[Any]:
    built, plateau = record["optimizer"], record["plateau"]
    if not built:
        raise ValueError("This run did not record your set-up. Use your own configure_optimizers as it is.")
    groups = groups_by_name(model, built["groups"], record["untrained"])
    optimizer = pkgutil.resolve_name(built["constructor"])(groups, **built["arguments"])
    return (
        [optimizer, pkgutil.resolve_name(plateau["constructor"])(optimizer, **plateau["arguments"])]
        if plateau
        else [optimizer]
    )
