"""Rules that begin as Adam and end as momentum SGD."""

import math

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from optadvisor.optim.arithmetic import (
    Number,
    add_,
    dot,
    is_zero,
    norm,
    ratio_or_one,
)
from optadvisor.optim.base import Betas, RuleOptimizer
from optadvisor.optim.bundles import State
from optadvisor.optim.settings import Group, Settings
from optadvisor.optim.stepper import Updates
from optadvisor.optim.steps import (
    accumulate_,
    adam_denominator,
    adam_direction,
    buffer,
    first_moment,
    second_moment,
    shrink_,
    with_decay,
)
from optadvisor.optim.whole_model import WholeModel

# The RMS of Adam's direction on pure noise: the step limit of a tensor that was still at the handover.
NOISE_STEP = 0.2


class SWATS(RuleOptimizer):
    """Adam, until the SGD rate that matches its step settles; then momentum SGD at that rate.

    One test covers the whole model. A scheduler scales both phases, and groups keep their relative rates.
    """

    elementwise = False

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-9,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update_all(cls, updates: Updates, groups: list[Group]) -> None:
        whole: WholeModel | None = None
        for update in updates:
            with update as (w, g, state, h):
                if whole is None:
                    whole = WholeModel(groups, w, h, estimate=0.0, gain=0.0, keep_momentum=1.0)
                    square, overlap = whole.zero(), whole.zero()
                for sums, part in zip((square, overlap), cls._move(w, g, state, h, whole), strict=True):
                    whole.add_(sums, part, h)
        if whole is not None:
            cls._test_switch(whole, square, overlap, groups, h.run_step)

    @staticmethod
    def _move(w: Tensor, g: Tensor, state: State, h: Settings, whole: WholeModel) -> tuple[Tensor, Tensor]:
        """Step one tensor. Returns Adam's direction dotted with itself and with g, weighted by the rate."""
        beta1 = h.betas[0]
        if not hasattr(h, "kept"):  # once a step for all the tensors that share these settings
            gain = whole.against(whole["gain"], w, h)  # SGD's rate over lr; 0 until the switch
            h.kept = whole.against(whole["keep_momentum"], w, h) * beta1
            h.adam_rate, h.sgd_rate = (gain == 0).to(gain.dtype) * h.lr, gain * (h.lr * (1 - beta1))
        decayed = with_decay(g, w, h)
        sums = accumulate_(buffer(state, "momentum_buffer", w), decayed, h.kept)
        v = second_moment(decayed, state, h.betas[1])
        del decayed  # a second live temporary costs more than the second dot product below
        direction, correction = adam_denominator(v, state, h, h.eps, raw_eps=True)
        torch.div(sums, direction, out=direction)
        correction = correction * (1 - beta1)
        square, overlap = dot(direction, direction, h.lanes), dot(direction, g, h.lanes)
        if not is_zero(h.weight_decay):
            add_(overlap, dot(direction, w, h.lanes), h.weight_decay)
        add_(w, direction, h.adam_rate * -correction).addcmul_(sums, h.sgd_rate, value=-1)
        return square.mul_(h.base_lr * correction**2), overlap.mul_(h.base_lr * correction)

    @staticmethod
    def _test_switch(
        whole: WholeModel, square: Tensor, overlap: Tensor, groups: list[Group], step: Number
    ) -> None:
        beta2 = whole.setting(groups[0]["betas"][1])
        top_rate = torch.stack([whole.setting(group["base_lr"]) for group in groups]).amax(0)
        gain, moved = square / overlap, overlap != 0
        whole["estimate"] = torch.where(moved, gain.lerp(whole["estimate"], beta2), whole["estimate"])
        settled = whole["estimate"] / (1 - beta2**step)
        tolerance = 1e-8 / top_rate + whole.setting(groups[0]["eps"]) * gain.abs()
        switch = (
            moved & (whole["gain"] == 0) & (settled > 0) & ((settled - gain).abs() <= tolerance) & (step > 1)
        )
        whole["gain"] = torch.where(switch, settled, whole["gain"])
        whole["keep_momentum"] = (~switch).to(gain.dtype)


class AdamWToNAG(RuleOptimizer):
    """AdamW for `switch_step` steps, then Nesterov SGD with the same momentum buffer and decay.

    Each tensor's SGD rate is set so that its step keeps the length of AdamW's last one. Longer steps are
    clipped, because one rate for a whole tensor can be too high for its sharpest direction.
    """

    elementwise = False

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        switch_step: int = 1000,
        momentum: float = 0.9,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        shrink_(w, h)
        if "gain" in state:
            direction = g.lerp(first_moment(g, state, h.momentum), h.momentum)
            add_(
                w, direction, torch.minimum(state["gain"], state["limit"] / norm(direction, h.lanes)) * -h.lr
            )
            return
        direction, correction = adam_direction(g, state, h)
        add_(w, direction, h.lr * -correction)
        if h.host_run_step >= h.switch_step:
            length = norm(direction, h.lanes).mul_(correction)
            state["gain"] = ratio_or_one(length, norm(g.lerp(state["exp_avg"], h.momentum), h.lanes))
            usual_length = NOISE_STEP * math.sqrt(math.prod(w.shape[h.lanes :]))
            state["limit"] = length.masked_fill(length == 0, usual_length)
            del state["exp_avg_sq"]

    @classmethod
    def phase_of(cls, group: Group, state: State, run_step: int) -> int | None:
        if "gain" in state:
            return 1
        return None if run_step >= group["switch_step"] else 0

    @classmethod
    def has_phases(cls, group: Group) -> bool:
        return True
