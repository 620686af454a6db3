"""How a workload's cohorts may run. The rule reads counts and a comparison, never a timing."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import nn

from optadvisor.slot import usable_cores
from optadvisor.targets.model_file.workload import Workload
from optadvisor.targets.profile import Group, Work
from optadvisor.targets.structure import CALL_COST
from optadvisor.targets.trace import Trace
from optadvisor.trials.lanes import FIRST_LOSS_SCALE
from optadvisor.trials.reference import nudge
from optadvisor.trials.stacked import StackedModel


class Limits(NamedTuple):
    flat_parameters: int
    lane_elements: (
        int  # lanes pay while their tensors together stay small enough for each call's cost to matter
    )
    lanes: int


LIMITS = {"cuda": Limits(20_000_000, 200_000_000, 64)}
USUAL_LIMITS = Limits(2_000_000, 1_500_000, 16)
# Batched products round in another order, which half precision shows.
TOLERANCES = {None: 1e-4, "float16": 5e-3, "bfloat16": 4e-2}
SCALES_TRIED = 8
LARGE_MODEL_PARAMETERS = 50_000_000


def thread_count(workload: Workload, parameters: int, work: Work) -> int:
    """One thread a worker uses the cores best, unless there cannot be a worker for each."""
    if workload.device.type != "cpu":
        return 1
    if workload.source.in_memory:
        return usable_cores() if work.model > 5e8 else 1
    return min(usable_cores(), 4) if parameters > LARGE_MODEL_PARAMETERS else 1


def most_lanes(workload: Workload, groups: Sequence[Group], trace: Trace, work: Work) -> int:
    kind, parameters = workload.device.type, sum(group.size for group in groups)
    limits = LIMITS.get(kind, USUAL_LIMITS)
    if parameters > limits.flat_parameters:
        return 0
    wanted = min(limits.lanes, limits.lane_elements // (trace.elements + 2 * parameters + 1))
    overhead_share = CALL_COST * len(trace.calls) * workload.loop.accumulate / work.model
    # On a CPU, a batched convolution is slower than separate ones.
    if kind == "cpu" and (overhead_share < 0.25 or any(name.startswith("conv") for name in trace.calls)):
        wanted = 1
    names = [name for group in groups for name in group.names]
    if wanted >= 4 and _agrees_with_plain(workload, names, 2):
        return wanted
    return 1 if _agrees_with_plain(workload, names, 1) else 0


def _agrees_with_plain(workload: Workload, names: list[str], lanes: int) -> bool:
    """Whether steps in lanes give the plain model's losses, gradients and buffers, to rounding."""
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.filterwarnings("error", ".*batching rule")  # torch would loop over the lanes
            expected = _plain_steps(workload, names)
            pairs = zip(expected, _lane_steps(workload, names, lanes), strict=True)
            return all(_is_close(*pair, TOLERANCES[workload.loop.autocast]) for pair in pairs)
    except Exception:  # sparse or missing gradients, `.item()`, a layer that cannot be batched, and so on
        return False


def _plain_steps(workload: Workload, names: list[str]) -> list[torch.Tensor]:
    model = workload.new_model(workload.seed)
    parameters = [model.get_parameter(name) for name in names]
    is_recurrent = any(isinstance(module, nn.RNNBase) for module in model.modules())
    if (is_recurrent and workload.device.type == "cuda") or len({each.dtype for each in parameters}) > 1:
        raise TypeError("These weights cannot lie in one flat tensor.")  # cuDNN wants a buffer of its own
    with workload.randomness.apart(0):
        for _ in range(2):
            loss = workload.loss(model, workload.first_batch())
            gradients = torch.autograd.grad(loss, parameters)
            nudge(parameters, gradients)
    with workload.scoring(model):
        held_out = workload.loss(model, workload.first_batch())
    flat = torch.cat([gradient.reshape(-1) for gradient in gradients])
    results = [tensor.detach().clone() for tensor in (loss, flat, held_out, *model.buffers())]

    def scaled(scale: torch.Tensor) -> Sequence[torch.Tensor]:
        return torch.autograd.grad(workload.loss(model, workload.first_batch()) * scale, parameters)

    return [*results, _overflows(workload, scaled)]


def _lane_steps(workload: Workload, names: list[str], lanes: int) -> list[torch.Tensor]:
    """Only the last lane is trained, so a layer that reads other weights than its lane's gives itself away."""
    model = workload.new_model(workload.seed)
    stacked = StackedModel(workload, model, names, lanes)
    with workload.randomness.apart(0):
        for _ in range(2):
            losses = stacked.backward([workload.first_batch()])
            nudge([stacked.weights[-1]], [stacked.gradients[-1]])
    with workload.scoring(model):
        held_out = stacked.losses(workload.first_batch()).detach()
    if not stacked.is_intact():
        raise TypeError("The model replaced its own weights.")
    buffers = stacked.lane_model(lanes - 1).buffers()
    results = [tensor.clone() for tensor in (losses[-1], stacked.gradients[-1], held_out[-1], *buffers)]

    def scaled(scale: torch.Tensor) -> Sequence[torch.Tensor]:
        stacked.backward([workload.first_batch()], scale)
        return [stacked.gradients[-1]]

    return [*results, _overflows(workload, scaled)]


def _overflows(workload: Workload, scaled: Callable[[torch.Tensor], Sequence[torch.Tensor]]) -> torch.Tensor:
    """At which of its first scales a loss scaler would skip the step."""
    halvings = range(SCALES_TRIED if workload.loop.autocast == "float16" else 0)
    scales = (torch.full((), FIRST_LOSS_SCALE / 2**count, device=workload.device) for count in halvings)
    with workload.randomness.apart(0):
        return torch.tensor([not all(each.isfinite().all() for each in scaled(scale)) for scale in scales])


def _is_close(expected: torch.Tensor, found: torch.Tensor, tolerance: float) -> bool:
    expected, found = (tensor.cpu().double().nan_to_num(0, 0, 0) for tensor in (expected, found))
    return bool((expected - found).norm() <= tolerance * expected.norm())
