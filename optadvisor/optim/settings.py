"""A group's options as a rule reads them, and the values that no rule can honour."""

import math
from collections.abc import Collection
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

Group = dict[str, Any]

# Options of every optimizer, which change how a step runs but not what it computes.
EXECUTION = {"foreach": None, "capturable": False}
# Moving-average factors: at 1 an average never moves, and its debiasing divides by zero.
BELOW_ONE = {"betas", "beta3", "shampoo_beta"}
AT_MOST_ONE = {"momentum", "dampening", "alpha", "rho", "nu", "nus"}
SIGNED = {"ns_coefficients", "beta2_decay"}
# Counts decide which code runs, so all lanes share them.
COUNTS = {"max_precondition_dim", "ns_steps", "precondition_frequency", "switch_step", "total_steps"}
# Other keys of a group are the user's own, but ignoring one of these would silently train something else.
TORCH_OPTIONS = {
    *("amsgrad", "betas", "centered", "dampening", "decoupled_weight_decay"),
    *("differentiable", "eps", "maximize", "momentum", "nesterov", "weight_decay"),
}


class Settings(SimpleNamespace):
    """A group's options, with per-lane values shaped to broadcast against one parameter."""

    lanes: int  # leading axes that keep tensors apart: one for a stack, and then one for the lanes
    stacks: int  # 1 if the first of those is a stack of parameters
    elementwise: bool  # each element of these weights is treated alone
    capturable: bool  # the counts of steps are tensors on the device
    run_step: Any  # the optimizer's steps, this one included; a parameter may have missed some
    host_run_step: int  # the same for a branch, which a replayed step does not take afresh
    base_lr: Any  # `lr` before any scheduler changed it


def shaped(value: Any, axes: int, dtype: torch.dtype, device: torch.device) -> Any:
    """A value for each lane, made to broadcast against a tensor of so many axes."""
    if isinstance(value, Tensor) and value.ndim == 1:
        return value.to(device, dtype).view(-1, *(1,) * (axes - 1))
    if isinstance(value, tuple):
        return tuple(shaped(element, axes, dtype, device) for element in value)
    return value


def check_options(optimizer: str, group: Group, defaults: Group) -> None:
    for name in sorted(TORCH_OPTIONS - defaults.keys()):
        if isinstance(group.get(name), Tensor) or group.get(name):
            raise ValueError(f"{optimizer} has no option {name!r}.")
    for name in defaults:
        value = group[name]
        if name in COUNTS and isinstance(value, Tensor):
            raise ValueError(f"{optimizer}'s {name} must be one number for all lanes.")
        for element in value if isinstance(value, tuple) else (value,):
            if isinstance(element, Tensor):
                _check_range(optimizer, name, [float(end) for end in element.aminmax()])
            elif isinstance(element, int | float):
                _check_range(optimizer, name, [element])


def require_positive(what: str, value: float | Tensor) -> None:
    if (value.min() if isinstance(value, Tensor) else value) <= 0:
        raise ValueError(f"{what} must be above 0.")


def _check_range(optimizer: str, name: str, values: Collection[float]) -> None:
    for value in values:
        if not math.isfinite(value):
            wanted = "finite"
        elif value < 0 and name not in SIGNED:
            wanted = "at least 0"
        elif value >= 1 and name in BELOW_ONE:
            wanted = "below 1"
        elif value > 1 and name in AT_MOST_ONE and (optimizer, name) != ("AdEMAMix", "alpha"):
            wanted = "at most 1"
        else:
            continue
        raise ValueError(f"{optimizer}'s {name} must be {wanted}, not {value}.")
