"""Prodigy: Adam that finds its own rate."""

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from optadvisor.optim.arithmetic import (
    dot,
    is_zero,
    share,
    total,
)
from optadvisor.optim.base import Betas, RuleOptimizer
from optadvisor.optim.bundles import State
from optadvisor.optim.settings import Group, Settings, require_positive
from optadvisor.optim.stepper import Updates
from optadvisor.optim.steps import (
    buffer,
    moments,
)
from optadvisor.optim.whole_model import WholeModel


class Prodigy(RuleOptimizer):
    """The rate is lr × d, where d is a growing estimate of the distance from the first weights to a solution.

    One d serves the whole model, so its start, `d_coef` and `beta3` are those of the first group.
    """

    elementwise = False

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1.0,
        betas: Betas = (0.9, 0.999),
        beta3: float | None = None,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        use_bias_correction: bool = False,
        safeguard_warmup: bool = False,
        d0: float = 1e-6,
        d_coef: float = 1.0,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def check(cls, group: Group) -> None:
        require_positive("Prodigy's d0", group["d0"])

    @classmethod
    def update_all(cls, updates: Updates, groups: list[Group]) -> None:
        first = groups[0]
        whole: WholeModel | None = None
        for update in updates:
            with update as (w, g, state, h):
                if whole is None:
                    whole = WholeModel(groups, w, h, d=first["d0"], progress=0.0)
                    memory = whole.setting(
                        first["betas"][1] ** 0.5 if first["beta3"] is None else first["beta3"]
                    )
                    progress, travelled = whole["progress"] * memory, whole.zero()
                if not hasattr(h, "rate"):  # once a step for all the tensors that share these settings
                    _set_rates(h, whole.against(whole["d"], w, h), whole.against(memory, w, h))
                overlap, distance = _gather(w, g, state, h)
                whole.add_(progress, overlap, h)
                whole.add_(travelled, distance, h)
        if whole is None:
            return
        whole["progress"] = progress
        whole["d"] = whole["d"].clamp(min=whole.setting(first["d_coef"]) * share(progress, travelled))

        for update in updates:
            with update as (w, _, state, h):
                if not hasattr(h, "floor"):
                    h.floor, h.kept = (
                        whole.against(whole["d"], w, h) / h.d0 * h.eps,
                        1 - h.rate * h.weight_decay,
                    )
                direction = state["exp_avg_sq"].sqrt().add_(h.floor)
                torch.div(state["exp_avg"], direction, out=direction)
                if not is_zero(h.weight_decay):
                    w.mul_(h.kept)
                w.addcmul_(direction, h.rate, value=-1)


def _set_rates(h: Settings, d: Tensor, memory: Tensor) -> None:
    h.growth, h.memory, h.rate = d / h.d0, memory, d * h.lr
    if h.use_bias_correction:
        h.rate *= (1 - h.betas[1] ** h.run_step) ** 0.5 / (1 - h.betas[0] ** h.run_step)
    h.grown_rate = h.growth * h.rate
    h.weight = d * (h.rate > 0) if h.safeguard_warmup else h.rate


def _gather(w: Tensor, g: Tensor, state: State, h: Settings) -> tuple[Tensor, Tensor]:
    """Update one tensor's averages. Returns its parts of the estimate's numerator and denominator."""
    scratch = buffer(state, "p0", w, start=w) - w
    overlap = dot(g, scratch, h.lanes).mul_(h.grown_rate)
    # The moments are of g × d / d0. The paper's g × d would underflow when squared in float32.
    moments(torch.mul(g, h.growth, out=scratch), state, h)
    sums = buffer(state, "s", w).mul_(h.memory).addcmul_(scratch, h.weight)
    return overlap, total(torch.abs(sums, out=scratch), h.lanes)
