"""Rules that scale each tensor's step by a norm of the whole tensor."""

import math

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from optadvisor.optim.arithmetic import (
    add_,
    added,
    dot,
    is_zero,
    larger,
    norm,
    ratio_or_one,
    smaller,
)
from optadvisor.optim.base import Betas, RuleOptimizer
from optadvisor.optim.bundles import State
from optadvisor.optim.rules.momentum import SGD
from optadvisor.optim.settings import Group, Settings, require_positive
from optadvisor.optim.steps import (
    adam_direction,
    buffer,
    momentum_step_,
    shrink_,
    with_decay,
)


class LAMB(RuleOptimizer):
    """u = Adam's direction + weight_decay × w;  w −= lr × ‖w‖ / ‖u‖ × u"""

    elementwise = False

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 1e-2,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        direction, correction = adam_direction(g, state, h)
        if not is_zero(h.weight_decay):
            add_(direction, w, h.weight_decay / correction)
        trust = ratio_or_one(norm(w, h.lanes), norm(direction, h.lanes).mul_(correction))
        add_(w, direction, trust.mul_(h.lr * -correction))


class LARS(RuleOptimizer):
    """Momentum SGD on (g + weight_decay × w) × trust_coeff × ‖w‖ / (‖g‖ + weight_decay × ‖w‖ + eps)"""

    elementwise = False

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1.0,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        trust_coeff: float = 1e-3,
        eps: float = 1e-8,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def check(cls, group: Group) -> None:
        SGD.check(group)

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        w_norm, g_norm = norm(w, h.lanes), norm(g, h.lanes)
        trust = (w_norm * h.trust_coeff).div_(added(g_norm, w_norm, h.weight_decay).add_(h.eps))
        trust.masked_fill_(torch.minimum(w_norm, g_norm) == 0, 1)
        momentum_step_(w, g * trust if is_zero(h.weight_decay) else with_decay(g, w, h).mul_(trust), state, h)


class NovoGrad(RuleOptimizer):
    """v averages ‖g‖², from its first value;  m = β1 × m + g / (√v + eps) + weight_decay × w;  w −= lr × m"""

    elementwise = False

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: Betas = (0.95, 0.98),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        square = dot(g, g, h.lanes)
        v = buffer(state, "exp_avg_sq", square)
        torch.where(v == 0, square, square.lerp(v, h.betas[1]), out=v)
        m = buffer(state, "exp_avg", w).mul_(h.betas[0]).addcdiv_(g, v.sqrt().add_(h.eps))
        if not is_zero(h.weight_decay):
            add_(m, w, h.weight_decay)
        add_(w, m, -h.lr)


class Adafactor(RuleOptimizer):
    """RMSprop with v kept as row and column means. A step's RMS is at most min(lr, 1 / √t) × d × w's RMS."""

    elementwise = takes_complex = False

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (1e-15, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def check(cls, group: Group) -> None:
        require_positive("Adafactor's d", group["d"])
        require_positive("The negative of Adafactor's beta2_decay", -group["beta2_decay"])

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        floor = (
            torch.finfo(w.dtype).eps
            if h.eps[0] is None
            else larger(h.eps[0], torch.finfo(w.dtype).tiny ** 0.5)
        )
        newest, root_size = state["step"] ** h.beta2_decay, math.sqrt(math.prod(w.shape[h.lanes :]))
        rate = (
            norm(w, h.lanes).div_(root_size).clamp_(min=h.eps[1]).mul_(smaller(h.lr, state["step"] ** -0.5))
        )
        shrink_(w, h)
        v = g * g
        if w.ndim - h.lanes > 1:
            rows, columns = v.mean(-1, keepdim=True), v.mean(-2, keepdim=True)
            rows = buffer(state, "row_var", rows).lerp_(rows, newest)
            columns = buffer(state, "col_var", columns).lerp_(columns, newest)
            torch.mul(rows / rows.mean(-2, keepdim=True).clamp_(min=floor), columns, out=v)
        else:
            v.copy_(buffer(state, "variance", w).lerp_(v, newest))
        direction = v.clamp_(min=floor * floor).rsqrt_().mul_(g)
        add_(w, direction, rate.div_(norm(direction, h.lanes).div_(root_size * h.d).clamp_(min=1)).neg_())
