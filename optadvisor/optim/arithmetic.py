"""Tensor arithmetic whose coefficients are floats, or tensors with one value per lane.

A float takes torch's one-pass kernel. `lanes` is the number of leading axes that keep tensors apart.
"""

import math

import torch
from torch import Tensor

Number = float | Tensor


def is_zero(value: Number) -> bool:
    """Whether a term can be left out. A tensor is never read, since that would wait on the device."""
    return not isinstance(value, Tensor) and value == 0


def as_real(x: Tensor) -> Tensor:
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x


def add_(x: Tensor, y: Tensor, scale: Number) -> Tensor:
    """x += scale × y"""
    return x.addcmul_(y, scale) if isinstance(scale, Tensor) else x.add_(y, alpha=scale)


def added(x: Tensor, y: Tensor, scale: Number, out: Tensor | None = None) -> Tensor:
    """x + scale × y"""
    if isinstance(scale, Tensor):
        return torch.addcmul(x, y, scale, out=out)
    return torch.add(x, y, alpha=scale, out=out)


def add_ratio_(
    x: Tensor, above: Tensor, below: Tensor, scale: Number, scratch: Tensor | None = None
) -> Tensor:
    """x += scale × above / below. It may overwrite `scratch`, or else `below`."""
    if isinstance(scale, Tensor):
        return x.addcmul_(torch.div(above, below, out=below if scratch is None else scratch), scale)
    return x.addcdiv_(above, below, value=scale)


def average_(mean: Tensor, x: Tensor, beta: Number) -> Tensor:
    """mean = beta × mean + (1 − beta) × x"""
    return mean.lerp_(x, 1 - beta)


def average_square_(mean: Tensor, x: Tensor, beta: Number) -> Tensor:
    """mean = beta × mean + (1 − beta) × x²"""
    if isinstance(beta, Tensor):
        return mean.lerp_(x * x, 1 - beta)
    return mean.mul_(beta).addcmul_(x, x, value=1 - beta)


def total(x: Tensor, lanes: int) -> Tensor:
    """Each lane's sum, shaped to broadcast against x."""
    return x.sum(tuple(range(lanes, x.ndim)), keepdim=bool(lanes)) if x.ndim > lanes else x.clone()


def dot(x: Tensor, y: Tensor, lanes: int) -> Tensor:
    if not lanes and x.is_contiguous() and y.is_contiguous():
        return torch.dot(x.view(-1), y.view(-1))
    return total(x * y, lanes)


def norm(x: Tensor, lanes: int) -> Tensor:
    if x.dtype == torch.float16:  # the squares would overflow
        inside = tuple(range(lanes, x.ndim))
        return torch.linalg.vector_norm(x, dim=inside, keepdim=bool(lanes)) if inside else x.abs()
    # torch's norm is several times slower than a sum along any axis but a contiguous last one.
    return dot(x, x, lanes).sqrt_()


def ratio_or_one(numerator: Tensor, denominator: Tensor) -> Tensor:
    """The ratio of two norms, or 1 where either is zero."""
    return (numerator / denominator).masked_fill_(torch.minimum(numerator, denominator) == 0, 1)


def larger(a: Number, b: Number) -> Number:
    if isinstance(a, Tensor):
        return a.clamp(min=b)
    return larger(b, a) if isinstance(b, Tensor) else max(a, b)


def smaller(a: Number, b: Number) -> Number:
    return -larger(-a, -b)


def log(x: Number) -> Number:
    return x.log() if isinstance(x, Tensor) else math.log(x)


def share(part: Number, whole: Number) -> Number:
    """part / whole, or 0 where the whole is zero."""
    if isinstance(whole, Tensor):
        return (part / whole).masked_fill_(whole == 0, 0)
    return part / whole if whole else 0.0
