"""The user's present set-up: building it, and reading its schedule for the real run."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, ReduceLROnPlateau

from optadvisor.errors import InputError
from optadvisor.optim.setups import setup_parts
from optadvisor.targets.faults import blame
from optadvisor.targets.optimizers import (
    arguments_of,
    blueprint_of,
    constructor_of,
    inherited_scales,
    likeness,
    peak_rates,
    state_size,
)
from optadvisor.targets.profile import Blueprint, CurrentSetup
from optadvisor.targets.schedule import Key, curve_of, read_options

Configure = Callable[[nn.Module, int], Any]
MOST_READINGS = 20_000
MOST_SCHEDULER_STEPS = 10_000_000  # a minute or two, for one that cannot jump ahead
EARLY = 0.05  # a share of the run
MOST_EPOCHS = 300  # that a schedule is likely to be written for
EPOCH_FORM = 'return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "epoch"}}'


@dataclass(frozen=True)
class Setup:
    optimizer: Any
    scheduler: Any
    options: dict[str, Any]  # Lightning's `interval`, `frequency` and `monitor`, where they are given

    @property
    def follows_metric(self) -> bool:
        return isinstance(self.scheduler, ReduceLROnPlateau)

    @property
    def needs_closure(self) -> bool:
        closure = inspect.signature(self.optimizer.step).parameters.get("closure")
        return closure is not None and closure.default is closure.empty


def build_current(configure: Configure, model: nn.Module, steps: int) -> Setup:
    with blame("configure_optimizers"):
        parts, options = setup_parts(configure(model, steps))
    optimizers = [part for part in parts if isinstance(part, Optimizer)]
    schedulers = [part for part in parts if not isinstance(part, Optimizer)]
    if len(optimizers) > 1:
        raise InputError(
            f"configure_optimizers returned {len(optimizers)} optimizers. Training with several optimizers, "
            "as a GAN does, has no single loss to compare, so it is not supported."
        )
    if not optimizers or len(schedulers) > 1 or not all(hasattr(part, "step") for part in schedulers):
        raise InputError("configure_optimizers must return an optimizer, or (optimizer, scheduler).")
    if options.get("interval", "step") not in ("step", "epoch"):
        raise InputError(f'A scheduler\'s interval must be "step" or "epoch", not {options["interval"]!r}.')
    given = {id(parameter) for parameter in model.parameters()}
    trained = [
        weight for group in optimizers[0].param_groups for weight in group["params"] if weight.requires_grad
    ]
    if not (outside := [weight for weight in trained if id(weight) not in given]) and trained:
        return Setup(optimizers[0], schedulers[0] if schedulers else None, options)
    if len(outside) == len(trained):
        raise InputError("configure_optimizers must optimize the parameters of the model that it is given.")
    raise InputError(
        f"configure_optimizers also trains {sum(weight.numel() for weight in outside):,} parameters that are not in "
        "the model, such as a loss's own, and no other optimizer could be given them. Build them in make_model, "
        'as in nn.ModuleDict({"net": net, "criterion": criterion}).'
    )


def describe_current(
    configure: Configure,
    model: nn.Module,
    steps: int,
    steps_per_epoch: Callable[[], int],
    loss: Callable[[], Any],
) -> tuple[CurrentSetup, dict[int, float]]:
    """The set-up, and the scales that candidates inherit. `model` is spent: a step is taken on `loss()`."""
    setup = build_current(configure, model, steps)
    optimizer, scheduler = setup.optimizer, setup.scheduler
    blueprint = blueprint_of(optimizer, model)
    interval = _interval(setup, steps_per_epoch)
    curve = None
    if scheduler and not setup.follows_metric:
        readings = _read(setup, steps, interval)
        if "interval" not in setup.options:
            _refuse_if_hurried(readings, steps, lambda: build_current(configure, model, 2 * steps))
        curve = curve_of(readings)
    peaks = peak_rates(optimizer.param_groups, curve)
    decays = [
        peak[2]
        for track in (curve.tracks if curve else ())
        for peak in track.peaks
        if peak[1] == "weight_decay"
    ]
    decays += [float(group.get("weight_decay") or 0) for group in optimizer.param_groups]
    with blame("The optimizer from configure_optimizers"):
        getattr(optimizer, "train", lambda: None)()
        optimizer.step(*[loss] * setup.needs_closure)
    current = CurrentSetup(
        name=type(optimizer).__name__,
        lr=float(f"{max(peaks):.3g}"),
        weight_decay=max(decays),
        scheduler=type(scheduler).__name__ if scheduler else None,
        state_size=state_size(optimizer),
        function=f"{getattr(configure, '__module__', '')}:{getattr(configure, '__qualname__', '')}",
        like=likeness(optimizer),
        curve=curve,
        interval=interval,
        blueprint=blueprint,
        plateau=_plateau(setup),
        monitor=setup.options.get("monitor"),
    )
    return current, inherited_scales(optimizer.param_groups, peaks)


def _plateau(setup: Setup) -> Blueprint | None:
    if not setup.follows_metric:
        return None
    arguments = arguments_of(setup.scheduler) | {"min_lr": list(setup.scheduler.min_lrs)}
    return Blueprint(constructor=constructor_of(type(setup.scheduler)), arguments=arguments)


def _interval(setup: Setup, steps_per_epoch: Callable[[], int]) -> int:
    # A metric is taken once an epoch, unless the set-up says otherwise.
    unit = setup.options.get("interval", "epoch" if setup.follows_metric else "step")
    try:
        return int(setup.options.get("frequency", 1)) * (steps_per_epoch() if unit == "epoch" else 1)
    except InputError as error:
        raise InputError(
            "The scheduler from configure_optimizers steps once an epoch, but train_dataloader has no end. "
            'Say how many updates lie between its steps: {"scheduler": scheduler, "interval": "step", "frequency": N}.'
        ) from error


def _read(setup: Setup, steps: int, interval: int) -> dict[int, dict[Key, float]]:
    """The options in force at each update, or in a long run at many of them."""
    turns = -(-steps // interval)
    can_jump = type(setup.scheduler) is LambdaLR or hasattr(setup.scheduler, "_get_closed_form_lr")
    if turns > MOST_SCHEDULER_STEPS and not can_jump:
        raise InputError(
            f"The scheduler from configure_optimizers would be stepped {turns:,} times to read it, and the limit "
            f"is {MOST_SCHEDULER_STEPS:,}. Write it as a LambdaLR, which has none."
        )
    wanted = np.linspace(0, turns - 1, min(turns, MOST_READINGS)).round().astype(int)
    readings, turn = {}, 0
    with (
        blame(f"The scheduler from configure_optimizers, which must last for {steps:,} updates,"),
        warnings.catch_warnings(action="ignore"),
    ):
        for target in np.union1d(wanted, range(min(turns, MOST_EPOCHS))).tolist():
            if can_jump and target > turn + 1:
                setup.scheduler.step(target)
            else:
                for _ in range(target - turn):
                    setup.scheduler.step()
            turn, last = target, min((target + 1) * interval, steps) - 1
            readings[turn * interval] = readings[last] = read_options(setup.optimizer.param_groups)
    return readings


def _rates(readings: dict[int, dict[Key, float]], count: int) -> list[float]:
    early = list(readings.values())[:count]
    return [max((value for key, value in each.items() if key[1] == "lr"), default=0) for each in early]


def _refuse_if_hurried(
    readings: dict[int, dict[Key, float]], steps: int, for_longer: Callable[[], Setup]
) -> None:
    """A rate that halves within the first few steps, whatever the length, was probably written in epochs."""
    rates = _rates(readings, min(MOST_EPOCHS, int(EARLY * steps)))
    halved = np.flatnonzero(np.array(rates) <= np.maximum.accumulate(rates) / 2).tolist() if rates else []
    halved = [step for step in halved if max(rates[: step + 1]) > 0]
    if halved and rates == _rates(_read(for_longer(), len(rates), 1), len(rates)):
        raise InputError(
            f"The schedule from configure_optimizers halves the rate after {halved[0]} of your {steps:,} steps, "
            f"so it seems to be meant for epochs. If it is stepped once an epoch, {EPOCH_FORM}. "
            'If it really is stepped at every update, say "step" there.'
        )
