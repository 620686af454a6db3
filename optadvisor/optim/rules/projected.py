"""Rules that stop momentum from inflating weights whose scale the loss ignores, as before a BatchNorm."""

import math

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from optadvisor.optim.arithmetic import (
    Number,
    add_,
    added,
    is_zero,
)
from optadvisor.optim.base import Betas, RuleOptimizer
from optadvisor.optim.bundles import State
from optadvisor.optim.settings import Group, Settings, require_positive
from optadvisor.optim.steps import (
    accumulate_,
    adam_denominator,
    buffer,
    moments,
)


class AdamP(RuleOptimizer):
    """AdamW, less the part of its step along w wherever g is nearly orthogonal to w."""

    elementwise = takes_complex = False
    matrices_only = True

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        delta: float = 0.1,
        wd_ratio: float = 0.1,
        nesterov: bool = False,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        m, v = moments(g, state, h)
        direction, correction = adam_denominator(v, state, h, h.eps)
        torch.div(g.lerp(m, h.betas[0]) if h.nesterov else m, direction, out=direction)
        _project_and_decay_(w, g, direction, h, h.weight_decay)
        add_(w, direction, h.lr * -correction)


class SGDP(RuleOptimizer):
    """Momentum SGD with AdamP's projection. w shrinks by lr × weight_decay / (1 − momentum)."""

    elementwise = takes_complex = False
    matrices_only = True

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        delta: float = 0.1,
        wd_ratio: float = 0.1,
        nesterov: bool = False,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def check(cls, group: Group) -> None:
        require_positive("1 − SGDP's momentum", 1 - group["momentum"])

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        dampened = g if is_zero(h.dampening) else g * (1 - h.dampening)
        direction = accumulate_(buffer(state, "momentum_buffer", w), dampened, h.momentum)
        if h.nesterov:
            direction = added(g, direction, h.momentum)
        _project_and_decay_(w, g, direction, h, h.weight_decay / (1 - h.momentum))
        add_(w, direction, -h.lr)


def _project_and_decay_(w: Tensor, g: Tensor, direction: Tensor, h: Settings, decay: Number) -> None:
    if not h.elementwise:
        projected = _project_(w, g, direction, h)
        if not is_zero(decay):
            decay = decay * (1 + projected.to(w.dtype) * (h.wd_ratio - 1))
    if not is_zero(decay):
        w.mul_(1 - h.lr * decay)


def _project_(w: Tensor, g: Tensor, direction: Tensor, h: Settings) -> Tensor:
    """Project each row if all are scale-invariant, else the whole tensor if it is. Says if either was."""
    rows, inside = h.lanes, tuple(range(h.lanes + 1, w.ndim))
    row_size = math.prod(w.shape[rows + 1 :])
    w_rows, g_rows = (torch.linalg.vector_norm(x, dim=inside, keepdim=True) for x in (w, g))
    w_whole, g_whole = (torch.linalg.vector_norm(x, dim=rows, keepdim=True) + h.eps for x in (w_rows, g_rows))
    w_rows += h.eps

    scratch = w * g
    overlap = scratch.sum(inside, keepdim=True)
    cosine = (overlap / w_rows).div_(g_rows.add_(h.eps)).abs_().amax(rows, keepdim=True)
    by_row = cosine < h.delta / math.sqrt(row_size)
    cosine = overlap.sum(rows, keepdim=True).div_(w_whole).div_(g_whole).abs_()
    projected: Tensor = by_row | (cosine < h.delta / math.sqrt(row_size * w.shape[rows]))

    along = torch.mul(w, direction, out=scratch).sum(inside, keepdim=True)
    along = torch.where(by_row, along / w_rows.square_(), along.sum(rows, keepdim=True) / w_whole.square_())
    direction.addcmul_(w, along.mul_(projected), value=-1)
    return projected
