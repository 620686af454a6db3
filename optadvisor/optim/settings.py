"""A group's options as a rule reads them, and the values that no rule can honour."""

import math
from collections.abc import Collection
from types import SimpleNamespace
from typing import Any

from torch import Tensor

Group = dict[str, Any]

# Moving-average factors: at 1 an average never moves, and its debiasing divides by zero.
BELOW_ONE = {"betas", "beta3", "shampoo_beta"}
AT_MOST_ONE = {"momentum", "dampening", "alpha", "rho", "nu", "nus"}
SIGNED = {"ns_coefficients", "beta2_decay"}
# Counts decide which code runs, so all lanes share them.
COUNTS = {"max_precondition_dim", "ns_steps", "precondition_frequency", "switch_step", "total_steps"}
# Other keys of a group are the user's own, but ignoring one of these would silently train something else.
TORCH_OPTIONS = {
    *("amsgrad", "betas", "capturable", "centered", "dampening", "decoupled_weight_decay"),
    *("differentiable", "eps", "maximize", "momentum", "nesterov", "weight_decay"),
}


class Settings(SimpleNamespace):
    """A group's options, with per-lane values shaped to broadcast against one parameter."""

    lanes: int  # leading lane axes: 0 or 1
    run_step: int  # the optimizer's steps, this one included; a parameter may have missed some
    is_complex: bool  # the weights are complex, so their last axis holds the real and imaginary parts
    base_lr: Any  # `lr` before any scheduler changed it


def shaped(value: Any, like: Tensor) -> Any:
    if isinstance(value, Tensor) and value.ndim == 1:
        return value.to(like).view(-1, *(1,) * (like.ndim - 1))
    if isinstance(value, tuple):
        return tuple(shaped(element, like) for element in value)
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
