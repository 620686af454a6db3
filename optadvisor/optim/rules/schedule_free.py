"""Schedule-Free AdamW: averaging in place of a decaying rate."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from optadvisor.optim.arithmetic import (
    add_,
    as_real,
    is_zero,
    larger,
    share,
    smaller,
)
from optadvisor.optim.base import Betas, RuleOptimizer
from optadvisor.optim.bundles import State
from optadvisor.optim.settings import Group, Settings, require_positive
from optadvisor.optim.steps import (
    bias,
    buffer,
    second_moment,
)


class ScheduleFreeAdamW(RuleOptimizer):
    """z takes the steps, x is their average, and the model holds y = β1 × x + (1 − β1) × z.

    `eval()` puts x in the model, for scoring or saving, and `train()` puts y back. Step `total_steps`
    ends with `eval()`; any step begins with `train()`.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 2.5e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        warmup_steps: int = 0,
        r: float = 0.0,
        weight_lr_power: float = 2.0,
        total_steps: int | None = None,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def check(cls, group: Group) -> None:
        require_positive("ScheduleFreeAdamW's first beta", group["betas"][0])

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        _show(w, state, h, averaged=False)
        lr = h.lr * smaller(1.0, h.run_step / larger(h.warmup_steps, 1.0))
        state["lr_max"] = larger(lr, state.get("lr_max", 0.0))
        weight = state["step"] ** h.r * state["lr_max"] ** h.weight_lr_power
        state["weight_sum"] = weight + state.get("weight_sum", 0.0)
        newest = share(weight, state["weight_sum"])

        root = bias(h.betas[1], state) ** 0.5
        direction = second_moment(g, state, h.betas[1]).sqrt().add_(h.eps * root)
        torch.div(g, direction, out=direction)
        if not is_zero(h.weight_decay):
            add_(direction, w, h.weight_decay / root)
        z, rate = buffer(state, "z", w, start=w), lr * root
        add_(w.lerp_(z, newest), direction, rate * (h.betas[0] * (1 - newest) - 1))
        add_(z, direction, -rate)

    @classmethod
    def after_step(cls, groups: list[Group], states: Mapping[Tensor, State], lanes: int) -> None:
        if _is_last(groups[0], groups[0]["run_step"]):
            cls.show_average(groups, states, lanes, shown=True)

    @classmethod
    def phase_of(cls, group: Group, state: State, run_step: int) -> int | None:
        return None if state.get("averaged") or _is_last(group, run_step) else 0

    @classmethod
    def has_phases(cls, group: Group) -> bool:
        return group["total_steps"] is not None

    @classmethod
    def show_average(
        cls, groups: list[Group], states: Mapping[Tensor, State], lanes: int, shown: bool
    ) -> None:
        for group in groups:
            for w in group["params"]:
                if states.get(w):
                    _show(as_real(w.detach()), states[w], cls.settings_for(group, w, lanes), shown)

    def eval(self) -> None:
        self.show_average(self.param_groups, self.state, lanes=0, shown=True)

    def train(self) -> None:
        self.show_average(self.param_groups, self.state, lanes=0, shown=False)


def _is_last(group: Group, run_step: int) -> bool:
    return group["total_steps"] is not None and run_step == round(group["total_steps"])


def _show(w: Tensor, state: State, h: Settings, averaged: bool) -> None:
    if state.setdefault("averaged", False) != averaged:
        w.lerp_(state["z"], 1 - 1 / h.betas[0] if averaged else 1 - h.betas[0])
        state["averaged"] = averaged
