"""Rules that give each weight its own rate, without Adam's pair of moments."""

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from optadvisor.optim.arithmetic import (
    add_,
    add_ratio_,
    average_,
    average_square_,
    is_zero,
)
from optadvisor.optim.base import RuleOptimizer
from optadvisor.optim.bundles import State
from optadvisor.optim.settings import Settings
from optadvisor.optim.steps import (
    buffer,
    first_moment,
    second_moment,
    with_decay,
)


class AdaGrad(RuleOptimizer):
    """s += g²;  w −= lr × g / (√s + eps)"""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        g = with_decay(g, w, h)
        squares = buffer(state, "sum", w, h.initial_accumulator_value).addcmul_(g, g)
        add_ratio_(w, g, squares.sqrt().add_(h.eps), h.lr / (-1 - (state["step"] - 1) * h.lr_decay))


class AdaDelta(RuleOptimizer):
    """w −= lr × d, where d = g × RMS(earlier d) / RMS(g)"""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        g = with_decay(g, w, h)
        moves = buffer(state, "acc_delta", w)
        move = (moves + h.eps).div_(second_moment(g, state, h.rho) + h.eps).sqrt_().mul_(g)
        average_square_(moves, move, h.rho)
        add_(w, move, -h.lr)


class RMSprop(RuleOptimizer):
    """w −= lr × g / (√v + eps). `centered` takes the squared mean off v; `momentum` follows the division."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        g = with_decay(g, w, h)
        v = second_moment(g, state, h.alpha)
        if h.centered:
            m = first_moment(g, state, h.alpha)
            v = v.addcmul(m, m, value=-1).clamp_(min=0)  # rounding can make a variance negative
        spread = v.sqrt().add_(h.eps)
        if is_zero(h.momentum):
            add_ratio_(w, g, spread, -h.lr)
        else:
            add_(w, buffer(state, "momentum_buffer", w).mul_(h.momentum).addcdiv_(g, spread), -h.lr)


class MADGRAD(RuleOptimizer):
    """Dual averaging, with λ = (lr + eps) × √t: w moves towards w₀ − Σλg / (∛Σλg² + eps)."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        momentum: float = 0.9,
        weight_decay: float = 0.0,
        eps: float = 1e-6,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        g = with_decay(g, w, h)
        sums, squares = buffer(state, "s", w), buffer(state, "grad_sum_sq", w)
        if is_zero(h.momentum):
            start = w.addcdiv(sums, squares.pow(1 / 3).add_(h.eps))
        else:
            start = buffer(state, "x0", w, start=w)
        scratch = g * ((h.lr + h.eps * (h.lr > 0)) * state["step"] ** 0.5)
        sums.add_(scratch)
        torch.pow(squares.addcmul_(scratch, g), 1 / 3, out=scratch).add_(h.eps)
        average_(w, torch.addcdiv(start, sums, scratch, value=-1, out=scratch), h.momentum)
