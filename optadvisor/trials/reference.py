"""The fastest way to start a trial afresh that a short run shows to equal the reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import nn

from optadvisor.errors import InputError
from optadvisor.targets.batches import digest
from optadvisor.targets.faults import blame
from optadvisor.targets.model_file.workload import Workload
from optadvisor.targets.profile import Start
from optadvisor.targets.state import Snapshot

STEPS = 3
NUDGE = 0.003  # of the weights' size: enough for state that follows the weights to show


@dataclass(frozen=True)
class ShortRun:
    batches: list[str]
    losses: list[float]
    is_disturbing: bool  # it changed something beside the model
    changes_model: bool  # in more than its parameters and buffers
    moved: set[str]  # frozen parameters that changed all the same, as an averaged teacher's do

    def equals(self, other: "ShortRun", tolerance: float) -> bool:
        return self.batches == other.batches and np.allclose(
            self.losses, other.losses, tolerance, 0, equal_nan=True
        )


def nudge(weights: Sequence[torch.Tensor], gradients: Sequence[torch.Tensor]) -> None:
    """An update without a torch optimizer, whose first use takes seconds of imports."""
    with torch.no_grad():
        size, slope = (sum(tensor.norm() ** 2 for tensor in side) ** 0.5 for side in (weights, gradients))
        for weight, gradient in zip(weights, gradients, strict=True):
            weight -= gradient * (NUDGE * (size + 1) / (slope + 1e-12))


def _corners(model: nn.Module) -> dict[str, str]:
    frozen = ((name, weight) for name, weight in model.named_parameters() if not weight.requires_grad)
    return {name: digest(weight.data[(slice(8),) * weight.dim()]) for name, weight in frozen}


def short_run(workload: Workload, start: Start) -> ShortRun:
    workload.start = start
    model = workload.new_model(workload.seed)
    attributes = Snapshot([model], values=False)
    corners, batches, losses = _corners(model), [], []
    with blame("compute_loss"), workload.randomness.apart(workload.seed + 1):
        for batch in islice(workload.batches(1.0, workload.seed), STEPS):
            batches.append(digest(batch))
            model.zero_grad()
            loss = workload.loss(model, workload.on_device(batch))
            loss.backward()
            losses.append(loss.item())
            gradients = {
                weight: weight.grad.to_dense() for weight in model.parameters() if weight.grad is not None
            }
            nudge(list(gradients), list(gradients.values()))
            gradients.clear()  # or the next step would hold two sets
    moved = {name for name, corner in _corners(model).items() if corners.get(name) != corner}
    return ShortRun(batches, losses, workload.is_disturbed(), attributes.has_changed(), moved)


def choose_start(workload: Workload, reference: ShortRun) -> Start:
    """`reference` was the first trial after loading. Every other way is tried as a later trial."""
    is_exact = workload.device.type == "cpu"
    tolerance = 1e-5 if is_exact else 2e-2 if workload.loop.autocast else 1e-3
    is_plain = not reference.is_disturbing and not workload.loaders_set_state
    can_restore = not workload.loading.training_state.iterators
    ways: dict[Start, bool] = {
        "cached": is_plain and can_restore,
        "restored": can_restore,
        "reloaded": not workload.source.in_memory,
    }
    tried: dict[Start, ShortRun] = {}
    for start in (start for start, is_possible in ways.items() if is_possible):
        tried[start] = short_run(workload, start)
        if not tried[start].equals(reference, tolerance):
            continue
        if start != "cached" or short_run(workload, start).equals(reference, tolerance):
            return start
    # No way gave the first batches again, so the data is random of itself, and only keeping it makes trials alike.
    if "cached" in tried and all(run.batches != reference.batches for run in tried.values()):
        workload.forget_reloading()
        if short_run(workload, "cached").equals(tried["cached"], tolerance):
            return "cached"
    cause = (
        "draws on an iterator, which cannot be wound back"
        if not can_restore
        else "keeps state that is out of reach"
    )
    remedy = "Give a model file, or keep" if workload.source.in_memory else "Keep"
    raise InputError(
        f"Trials would not start alike: the same first steps went differently a second time. The code {cause}, "
        f"or uses a random generator with no seed. {remedy} that state inside the model, and seed every generator."
    )
