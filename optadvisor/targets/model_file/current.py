"""The user's present set-up: building it, and checking that it can race fairly."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from optadvisor.errors import InputError
from optadvisor.targets.faults import blame
from optadvisor.targets.profile import CurrentSetup

Configure = Callable[[nn.Module, int], Any]
SCHEDULE_CHECK_STEPS = 2_000


def setup_parts(value: Any) -> list[Any]:
    """Also takes the lists and dicts that Lightning's method of the same name returns."""
    if isinstance(value, dict):
        value = [value.get(key) for key in ("optimizer", "lr_scheduler", "scheduler")]
    if isinstance(value, list | tuple):
        return [part for item in value for part in setup_parts(item)]
    return [] if value is None else [value]


def build_current(configure: Configure, model: nn.Module, steps: int) -> tuple[Optimizer, Any]:
    with blame("configure_optimizers"):
        parts = setup_parts(configure(model, steps))
    optimizers = [part for part in parts if isinstance(part, Optimizer)]
    schedulers = [part for part in parts if not isinstance(part, Optimizer)]
    if len(optimizers) > 1:
        raise InputError(
            f"configure_optimizers returned {len(optimizers)} optimizers. Training with several optimizers, "
            "as a GAN does, has no single loss to compare, so it is not supported."
        )
    if not optimizers or len(schedulers) > 1 or not all(hasattr(part, "step") for part in schedulers):
        raise InputError("configure_optimizers must return an optimizer, or (optimizer, scheduler).")
    given = {id(parameter) for parameter in model.parameters()}
    if not any(
        id(parameter) in given for group in optimizers[0].param_groups for parameter in group["params"]
    ):
        raise InputError("configure_optimizers must optimize the parameters of the model that it is given.")
    return optimizers[0], schedulers[0] if schedulers else None


def _rates(configure: Configure, model: nn.Module, built_for: int) -> list[float]:
    optimizer, scheduler = build_current(configure, model, built_for)
    if isinstance(scheduler, ReduceLROnPlateau):
        raise InputError(
            "configure_optimizers returned ReduceLROnPlateau, which ignores `steps` and needs a metric. "
            "Return the optimizer alone, or a schedule built for `steps` steps."
        )
    rates = []
    with (
        blame("The scheduler from configure_optimizers, which must last for `steps` updates,"),
        warnings.catch_warnings(action="ignore"),
    ):
        for _ in range(SCHEDULE_CHECK_STEPS - 1 if scheduler else 1):
            rates.append(max(float(group["lr"] or 0) for group in optimizer.param_groups))
            if scheduler:
                scheduler.step()
    return rates


def describe_current(configure: Configure, model: nn.Module) -> CurrentSetup:
    """`model` holds gradients, and is spent: a step is taken on it to see the optimizer's state."""
    rates = _rates(configure, model, SCHEDULE_CHECK_STEPS)
    if len(set(rates)) > 1 and rates == _rates(configure, model, 2 * SCHEDULE_CHECK_STEPS):
        raise InputError(
            "The schedule from configure_optimizers changes the rate but ignores `steps`, so it would race "
            "crippled in a short probe. Build it for `steps` updates, as CosineAnnealingLR(optimizer, steps) is."
        )
    optimizer, scheduler = build_current(configure, model, SCHEDULE_CHECK_STEPS)
    with blame("The optimizer from configure_optimizers"):
        getattr(optimizer, "train", lambda: None)()
        optimizer.step()
    state = (value for values in optimizer.state.values() for value in values.values())
    state_elements = sum(value.numel() for value in state if isinstance(value, torch.Tensor) and value.dim())
    trainable = sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)
    return CurrentSetup(
        name=type(optimizer).__name__,
        lr=float(f"{max(rates):.3g}"),
        weight_decay=max(float(group.get("weight_decay", 0)) for group in optimizer.param_groups),
        scheduler=type(scheduler).__name__ if scheduler else None,
        state_size=round(state_elements / trainable, 1),
        function=f"{getattr(configure, '__module__', '')}:{getattr(configure, '__qualname__', '')}",
    )
