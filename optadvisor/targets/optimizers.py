"""What can be read off one of the user's optimizers."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from optadvisor.catalog.cards import all_cards
from optadvisor.targets.batches import tensors
from optadvisor.targets.profile import Blueprint
from optadvisor.targets.schedule import ScheduleCurve

# What an optimizer or its scheduler keeps in a group for its own use.
BOOKKEEPING = {"params", "param_names", "initial_lr", "base_lr"}


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


def _plain(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that can be written down, with NumPy's and torch's numbers as Python's."""
    numbers = {
        name: value.item() if getattr(value, "ndim", None) == 0 else value for name, value in options.items()
    }
    return {name: value for name, value in numbers.items() if _is_plain(value) and name not in BOOKKEEPING}


def constructor_of(kind: type) -> str:
    is_ours = kind.__module__.startswith("optadvisor.optim")
    return f"{'optadvisor.optim' if is_ours else kind.__module__}:{kind.__qualname__}"


def arguments_of(built: object) -> dict[str, Any]:
    """The arguments that built an optimizer or a scheduler, as far as it kept them."""
    kept = _plain(vars(built) | getattr(built, "defaults", {}))
    taken = inspect.signature(type(built)).parameters.values()
    return {each.name: kept[each.name] for each in taken if each.name in kept}


def blueprint_of(optimizer: Optimizer, model: nn.Module) -> Blueprint:
    names = {id(parameter): name for name, parameter in model.named_parameters()}
    defaults = _plain(optimizer.defaults)
    groups = [
        {
            "params": [
                names[id(each)] for each in group["params"] if id(each) in names and each.requires_grad
            ],
            **{name: value for name, value in _plain(group).items() if (name, value) not in defaults.items()},
        }
        for group in optimizer.param_groups
    ]
    return Blueprint(
        constructor=constructor_of(type(optimizer)), arguments=arguments_of(optimizer), groups=groups
    )


def likeness(optimizer: Optimizer) -> str | None:
    """The catalogue's optimizer of the same name, or of its parent's."""
    by_class = {known.class_name.lower(): known.id for known in all_cards().values()}
    found = next(
        (by_class[name] for kind in type(optimizer).__mro__ if (name := kind.__name__.lower()) in by_class),
        None,
    )
    return "nag" if found == "sgd" and optimizer.param_groups[0].get("momentum") else found


def state_size(optimizer: Optimizer) -> float:
    """After a step, in multiples of the bytes of the weights that it has moved."""
    kept = [value for value in tensors(list(optimizer.state.values())) if value.dim()]
    # A quantised tensor claims a float's size, and keeps its real data in attributes.
    parts = [part for whole in kept for part in _inner_tensors(whole) or [whole]]
    moved = sum(weight.nbytes for weight in optimizer.state if isinstance(weight, torch.Tensor))
    return round(sum(part.numel() * part.element_size() for part in parts) / max(moved, 1), 1)


def _inner_tensors(tensor: torch.Tensor) -> list[torch.Tensor]:
    names, _ = getattr(tensor, "__tensor_flatten__", lambda: ((), None))()
    return [getattr(tensor, name) for name in names]


def peak_rates(groups: Sequence[Mapping[str, Any]], curve: ScheduleCurve | None) -> list[float]:
    """Each group's highest rate. An optimizer that sets its own may state none, which counts as 0."""
    peaks = [peak for track in (curve.tracks if curve else ()) for peak in track.peaks]
    scheduled = {place: rate for place, option, rate in peaks if option == "lr"}
    return [scheduled.get(place, float(group.get("lr") or 0)) for place, group in enumerate(groups)]


def inherited_scales(groups: Sequence[Mapping[str, Any]], peaks: Sequence[float]) -> dict[int, float]:
    """By `id`, each parameter that the baseline trains, with its rate as a share of the highest.

    Muon's rate and its fallback's are in different units, so only groups under one rule are compared.
    """
    rules = [group.get("use_muon") for group in groups]
    scales: dict[int, float] = {}
    for group, rule, peak in zip(groups, rules, peaks, strict=True):
        highest = max(other for other, its_rule in zip(peaks, rules, strict=True) if its_rule == rule)
        if peak or not any(peaks):
            scales |= dict.fromkeys(
                map(id, group["params"]), float(f"{peak / highest if highest else 1:.4g}")
            )
    return scales
