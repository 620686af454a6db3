"""How a workload's cohorts may run. The rule reads counts and a comparison, never a timing."""

import warnings
from collections.abc import Sequence

import torch
from torch import nn

from optadvisor.slot import usable_cores
from optadvisor.targets.model_file.workload import Workload
from optadvisor.targets.profile import Group, Work
from optadvisor.targets.structure import CALL_COST
from optadvisor.targets.trace import Trace
from optadvisor.trials.stacked import StackedModel

MOST_FLAT_PARAMETERS = {"cpu": 2_000_000, "cuda": 20_000_000, "mps": 2_000_000}
# Lanes pay while their tensors together stay small enough for the cost of each call to matter.
LANE_ELEMENTS = {"cpu": 1_500_000, "cuda": 200_000_000, "mps": 1_500_000}
MOST_LANES = {"cpu": 16, "cuda": 64, "mps": 16}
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
    if parameters > MOST_FLAT_PARAMETERS[kind] or workload.loop.autocast:
        return 0
    wanted = min(MOST_LANES[kind], LANE_ELEMENTS[kind] // (trace.elements + 2 * parameters + 1))
    overhead_share = CALL_COST * len(trace.calls) * workload.loop.accumulate / work.model
    # On a CPU, a batched convolution is slower than separate ones.
    if kind == "cpu" and (overhead_share < 0.25 or any(name.startswith("conv") for name in trace.calls)):
        wanted = 1
    names = [name for group in groups for name in group.names]
    if wanted >= 4 and _agrees_with_plain(workload, names, 2):
        return wanted
    return 1 if _agrees_with_plain(workload, names, 1) else 0


def _agrees_with_plain(workload: Workload, names: list[str], lanes: int) -> bool:
    """Whether two batched steps give the plain model's losses, gradients and buffers, to rounding."""
    plain, model = workload.new_model(workload.seed), workload.new_model(workload.seed)
    parameters = [plain.get_parameter(name) for name in names]
    is_recurrent_on_gpu = workload.device.type == "cuda" and any(
        isinstance(m, nn.RNNBase) for m in model.modules()
    )
    if is_recurrent_on_gpu or len({parameter.dtype for parameter in parameters}) > 1:
        return False  # cuDNN wants the weights in a buffer of its own
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.filterwarnings("error", ".*batching rule")  # torch would loop over the lanes
            with workload.randomness.apart(0):
                for _ in range(2):
                    loss = workload.loss(plain, workload.first_batch())
                    gradient = torch.cat([part.reshape(-1) for part in torch.autograd.grad(loss, parameters)])
            stacked = StackedModel(workload, model, names, lanes)
            with workload.randomness.apart(0):
                for _ in range(2):
                    losses = stacked.backward([workload.first_batch()])
            pairs = [(loss.detach(), losses[-1]), (gradient, stacked.gradients[-1])]
            pairs += zip(plain.buffers(), stacked.lane_model(lanes - 1).buffers(), strict=True)
            with workload.scoring(plain):
                held_out = workload.loss(plain, workload.first_batch()).detach()
            with workload.scoring(model):
                pairs.append((held_out, stacked.losses(workload.first_batch()).detach()[-1]))
            return stacked.is_intact() and all(_is_close(*pair) for pair in pairs)
    except Exception:  # sparse or missing gradients, `.item()`, a layer that cannot be batched, and so on
        return False


def _is_close(expected: torch.Tensor, found: torch.Tensor) -> bool:
    expected, found = (tensor.cpu().double().nan_to_num(0, 0, 0) for tensor in (expected, found))
    return bool((expected - found).norm() <= 1e-4 * expected.norm())
