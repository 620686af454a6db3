"""Batches of matrices, as Muon and SOAP use them."""

import torch
from torch import Tensor

from optadvisor.optim.arithmetic import Number
from optadvisor.optim.settings import Settings

SMALLEST_BLOCK, MOST_BLOCKS = 64, 8  # thinner products run below a CPU's full speed


def batch_shape(w: Tensor, h: Settings) -> torch.Size:
    """The leading axes, along which lie tensors that have nothing to do with each other."""
    return w.shape[: w.ndim - 2 if h.stacked else h.lanes]


def for_each_matrix(value: Number, batch: torch.Size, h: Settings) -> Number:
    """A setting, shaped against tensors whose leading axes `batch` have been flattened into one."""
    if not isinstance(value, Tensor) or not value.ndim:
        return value
    return value.view(-1, *[1] * (len(batch) - h.stacks - 1)).expand(batch).reshape(-1, 1, 1)


def add_lower_gram_(gram: Tensor, rows: Tensor, kept: float, added: float) -> Tensor:
    """gram = kept × gram + added × rows rowsᵀ, but only on and below the diagonal for certain.

    torch has no symmetric product. On a CPU, leaving out the blocks above saves nearly half the work.
    """
    side = gram.shape[1]
    if not gram.is_cpu or side < 2 * SMALLEST_BLOCK:
        return gram.baddbmm_(rows, rows.mT, beta=kept, alpha=added)
    block = max(SMALLEST_BLOCK, -(-side // MOST_BLOCKS))
    for start in range(0, side, block):
        end = start + block
        gram[:, start:end, :end].baddbmm_(rows[:, start:end], rows[:, :end].mT, beta=kept, alpha=added)
    return gram


def mirrored(gram: Tensor) -> Tensor:
    """The whole of a matrix that `add_lower_gram_` has filled."""
    return gram if gram.shape[1] < 2 * SMALLEST_BLOCK else gram.tril().add_(gram.tril(-1).mT)
