"""Muon: momentum, made nearly orthogonal by a Newton-Schulz iteration."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from optadvisor.optim.arithmetic import (
    add_,
    average_,
    for_each_matrix,
)
from optadvisor.optim.base import Betas, RuleOptimizer, State
from optadvisor.optim.settings import Group, Settings
from optadvisor.optim.steps import (
    adamw_step_,
    buffer,
    shrink_,
)

# What the rate is multiplied by, for a matrix of these rows and columns.
RATE_ADJUSTMENTS = {
    "original": lambda rows, columns: math.sqrt(max(1, rows / columns)),
    "match_rms_adamw": lambda rows, columns: 0.2 * math.sqrt(max(rows, columns)),
    "spectral_unclamped": lambda rows, columns: math.sqrt(rows / columns),
}
# Rounding errors in the Gram matrix grow twelvefold an iteration, so float32 allows no more than this.
MOST_GRAM_ITERATIONS = 5


class Muon(RuleOptimizer):
    """Muon for matrices and flattened kernels; AdamW (`betas`, `adamw_eps`) for everything else.

    Set `use_muon=False` on the group of the embeddings and the output layer, and `stacked=True` on
    a group of stacks of matrices, such as experts.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
        use_muon: bool = True,
        betas: Betas = (0.9, 0.999),
        adamw_eps: float = 1e-8,
        stacked: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def check(cls, group: Group) -> None:
        if group["adjust_lr_fn"] not in (None, *RATE_ADJUSTMENTS):
            raise ValueError(f"Muon's adjust_lr_fn must be one of {', '.join(RATE_ADJUSTMENTS)}.")

    @classmethod
    def is_elementwise(cls, group_options: Group) -> bool:
        return not group_options.get("use_muon", True)

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        if not h.use_muon or h.is_complex or w.ndim - h.lanes < 2 or not w.numel():
            adamw_step_(w, g, state, h, h.adamw_eps)
            return
        m = average_(buffer(state, "momentum_buffer", w), g, h.momentum)
        direction = g.lerp(m, h.momentum) if h.nesterov else m
        rows = w.ndim - 2 if h.stacked else h.lanes
        matrices = direction.reshape(math.prod(w.shape[:rows]), w.shape[rows], -1)
        adjustment = RATE_ADJUSTMENTS[h.adjust_lr_fn or "original"](*matrices.shape[1:])
        shrink_(w, h)
        add_(w, orthogonalised(matrices, h).reshape(w.shape), h.lr * -adjustment)


def orthogonalised(matrices: Tensor, h: Settings) -> Tensor:
    """A batch of matrices with their singular values moved close to 1."""
    tall = matrices.shape[1] > matrices.shape[2]
    # Most CPUs multiply bfloat16 very slowly.
    precision = torch.bfloat16 if matrices.is_cuda else torch.promote_types(matrices.dtype, torch.float32)
    x = matrices.to(precision)
    eps, *coefficients = (for_each_matrix(value, x) for value in (h.eps, *h.ns_coefficients))
    x = x / torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True).clamp_(min=eps)
    x = x.mT if tall else x
    oblong = 2 * x.shape[2] > 3 * x.shape[1]
    if oblong and precision != torch.bfloat16 and 0 < h.ns_steps <= MOST_GRAM_ITERATIONS:
        x = _product_of_factors(x.bmm(x.mT), h.ns_steps, coefficients).bmm(x)
    else:
        for _ in range(h.ns_steps):
            x = _factor(x.bmm(x.mT), *coefficients).bmm(x)
    return x.mT if tall else x


def _factor(gram: Tensor, a: Any, b: Any, c: Any) -> Tensor:
    """a + b × gram + c × gram², by which one iteration multiplies the matrix."""
    if isinstance(b, Tensor) or isinstance(c, Tensor):
        factor = add_(gram * b, gram.bmm(gram), c)
    else:
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
    factor.diagonal(dim1=1, dim2=2).add_(a.view(-1, 1) if isinstance(a, Tensor) else a)
    return factor


def _product_of_factors(gram: Tensor, iterations: int, coefficients: list[Any]) -> Tensor:
    """The same iteration on the small Gram matrix alone, so that the long side is touched only twice."""
    product = factor = _factor(gram, *coefficients)
    for _ in range(iterations - 1):
        gram = factor.bmm(gram).bmm(factor)
        factor = _factor(gram, *coefficients)
        product = factor.bmm(product)
    return product
