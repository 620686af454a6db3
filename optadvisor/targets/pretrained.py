"""Noticing weights that were trained before, and low-rank adapters on them, from the weights alone."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch

MOST_SIDE = 256  # a corner of a large matrix shows as much as the whole
LEAST_SIDE = 4
CHANCE = 5  # standard deviations


class Pretraining(NamedTuple):
    share: float  # of the weights that the run moves, or under adapters of the frozen ones
    adapters: bool


def notice_pretraining(named_parameters: Iterable[tuple[str, torch.Tensor]]) -> Pretraining:
    """Give it all of a model's parameters before the first step, the frozen ones too."""
    matrices = [
        (name, weight) for name, weight in named_parameters if weight.dim() > 1 and not weight.is_meta
    ]
    frozen = [weight for _, weight in matrices if not weight.requires_grad]
    moving = {name: weight for name, weight in matrices if weight.requires_grad}
    with torch.no_grad():
        adapters = bool(frozen) and _has_adapters(moving)
        return Pretraining(_trained_share(frozen if adapters else list(moving.values())), adapters)


def _has_adapters(moving: dict[str, torch.Tensor]) -> bool:
    """An adapter is two thin factors, one of them zero at first. One that was trained is known by its name."""
    ranks = {min(weight.flatten(1).shape) for weight in moving.values() if weight.any()}
    return any(
        "lora_" in name.lower() or (min(weight.flatten(1).shape) in ranks and not weight.any())
        for name, weight in moving.items()
    )


def _trained_share(weights: Sequence[torch.Tensor]) -> float:
    trained = sum(weight.numel() for weight in weights if _has_structure(weight))
    return round(trained / max(1, sum(weight.numel() for weight in weights)), 2)


def _has_structure(weight: torch.Tensor) -> bool:
    if weight.is_complex():
        weight = weight.real
    if not weight.is_floating_point():
        return True  # only weights worth keeping are quantised
    corner = weight.flatten(1)[:MOST_SIDE, :MOST_SIDE].to("cpu", torch.float64)
    if min(corner.shape) < LEAST_SIDE or not corner.isfinite().all():
        return False
    corner = corner - corner.mean()
    if not corner.any():
        return False
    # John's test: the rows and columns of independent draws overlap by a known amount, and trained ones by more.
    corner = corner / corner.square().mean().sqrt()
    overlap = (corner.T @ corner).square().sum() / corner.numel()
    by_chance = sum(corner.shape) + corner.pow(4).mean() - 2
    return bool(overlap - by_chance > 2 * CHANCE)
