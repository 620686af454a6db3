"""Muon: momentum, made nearly orthogonal by a Newton-Schulz iteration."""

import contextlib
import math
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from optadvisor.optim.arithmetic import (
    Number,
    add_,
    average_,
)
from optadvisor.optim.base import Betas, RuleOptimizer
from optadvisor.optim.bundles import State
from optadvisor.optim.matrices import add_lower_gram_, batch_shape, for_each_matrix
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
# From this side on, a CPU finds the Gram matrix's eigenvectors sooner than it iterates.
EIGENVECTORS_FROM = 112


class Muon(RuleOptimizer):
    """Muon for matrices and flattened kernels; AdamW (`betas`, `adamw_eps`) for everything else.

    Set `use_muon=False` on the group of the embeddings and the output layer, and `stacked=True` on
    a group of stacks of matrices, such as experts.
    """

    matrices_only = True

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
        *,
        foreach: bool | None = None,
        capturable: bool = False,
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
        if h.elementwise:
            adamw_step_(w, g, state, h, h.adamw_eps)
            return
        m = average_(buffer(state, "momentum_buffer", w), g, h.momentum)
        direction = g.lerp(m, h.momentum) if h.nesterov else m
        batch = batch_shape(w, h)
        matrices = direction.reshape(batch.numel(), w.shape[len(batch)], -1)
        adjustment = RATE_ADJUSTMENTS[h.adjust_lr_fn or "original"](*matrices.shape[1:])
        numbers = [for_each_matrix(value, batch, h) for value in (h.eps, *h.ns_coefficients)]
        shrink_(w, h)
        add_(w, orthogonalised(matrices, h.ns_steps, numbers).reshape(w.shape), h.lr * -adjustment)


def orthogonalised(matrices: Tensor, iterations: int, numbers: list[Number]) -> Tensor:
    """A batch of matrices with their singular values moved close to 1, given eps and the coefficients."""
    # Most CPUs multiply bfloat16 very slowly.
    precision = torch.bfloat16 if matrices.is_cuda else torch.promote_types(matrices.dtype, torch.float32)
    eps, *coefficients = (value.to(precision) if isinstance(value, Tensor) else value for value in numbers)
    x = matrices.to(precision)
    x = x / torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True).clamp_(min=eps)
    tall = x.shape[1] > x.shape[2]
    wide = x.mT if tall else x
    is_accurate = precision != torch.bfloat16 and 0 < iterations <= MOST_GRAM_ITERATIONS
    product = _whole_factor(wide, iterations, coefficients) if is_accurate else None
    if product is not None:
        return x.bmm(product.mT) if tall else product.bmm(x)
    for _ in range(iterations):
        wide = _factor(wide.bmm(wide.mT), *coefficients).bmm(wide)
    return wide.mT if tall else wide


def _whole_factor(wide: Tensor, iterations: int, coefficients: list[Any]) -> Tensor | None:
    """What all the iterations together multiply the matrix by, where that is the cheaper way."""
    count, rows, columns = wide.shape
    if wide.is_cpu and rows >= EIGENVECTORS_FROM:
        gram = add_lower_gram_(wide.new_zeros(count, rows, rows), wide, kept=0, added=1)
        with contextlib.suppress(RuntimeError):  # `eigh` does not converge, as on a diverged lane
            return _factor_by_eigenvalues(gram, iterations, *coefficients)
    if 2 * columns > 3 * rows:
        return _product_of_factors(wide.bmm(wide.mT), iterations, coefficients)
    return None


def _factor_by_eigenvalues(gram: Tensor, iterations: int, a: Any, b: Any, c: Any) -> Tensor:
    """The same iteration on the squares of the singular values alone."""
    squares, vectors = torch.linalg.eigh(gram)
    squares, product = squares.clamp_(min=0)[:, None], 1
    for _ in range(iterations):
        factor = a + squares * (b + c * squares)
        squares, product = squares * factor * factor, product * factor
    return (vectors * product).bmm(vectors.mT)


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
