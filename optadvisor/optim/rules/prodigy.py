"""Prodigy: Adam that finds its own rate."""

from collections.abc import Iterable

import torch
from torch.optim.optimizer import ParamsT

from optadvisor.optim.arithmetic import (
    add_,
    add_ratio_,
    dot,
    is_zero,
    share,
    total,
)
from optadvisor.optim.base import Betas, RuleOptimizer, Update
from optadvisor.optim.settings import Group, require_positive
from optadvisor.optim.steps import (
    bias,
    buffer,
    moments,
)
from optadvisor.optim.whole_model import WholeModel


class Prodigy(RuleOptimizer):
    """The rate is lr × d, where d is a growing estimate of the distance from the first weights to a solution.

    One d serves the whole model, so `d0`, `d_coef` and d's memory are those of the first group.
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
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def check(cls, group: Group) -> None:
        require_positive("Prodigy's d0", group["d0"])

    @classmethod
    def update_all(cls, updates: Iterable[Update], groups: list[Group]) -> None:
        updates, first = list(updates), groups[0]
        if not updates:
            return
        whole = WholeModel(groups, updates[0][0], updates[0][3].lanes, d=first["d0"], progress=0.0)
        whole["memory"] = whole.setting(
            first["betas"][1] ** 0.5 if first["beta3"] is None else first["beta3"]
        )
        whole["growth"] = whole["d"] / whole.setting(first["d0"])
        progress, travelled, rates = whole["progress"] * whole["memory"], whole.zero(), []
        for w, g, state, h in updates:
            d, growth = whole.against("d", w), whole.against("growth", w)
            rate = d * h.lr
            if h.use_bias_correction:
                rate *= bias(h.betas[1], state) ** 0.5 / bias(h.betas[0], state)
            rates.append(rate)
            scratch = buffer(state, "p0", w, start=w) - w
            whole.add_(progress, dot(g, scratch, h.lanes) * (growth * rate))
            # The moments are kept over d0, or their squares would underflow in float32.
            moments(torch.mul(g, growth, out=scratch), state, h)
            sums = buffer(state, "s", w).mul_(whole.against("memory", w))
            add_(sums, scratch, d * (rate > 0) if h.safeguard_warmup else rate)
            whole.add_(travelled, total(torch.abs(sums, out=scratch), h.lanes))
        whole["progress"] = progress
        whole["d"] = whole["d"].clamp(min=whole.setting(first["d_coef"]) * share(progress, travelled))
        whole["growth"] = whole["d"] / whole.setting(first["d0"])
        for (w, _, state, h), rate in zip(updates, rates, strict=True):
            if not is_zero(h.weight_decay):
                w.mul_(1 - rate * h.weight_decay)
            denominator = state["exp_avg_sq"].sqrt().add_(whole.against("growth", w) * h.eps)
            add_ratio_(w, state["exp_avg"], denominator, -rate)
