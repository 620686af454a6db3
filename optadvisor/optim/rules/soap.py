"""SOAP: Adam in the eigenbasis of Shampoo's preconditioner.

Here every tensor has a leading batch axis (the lanes, or 1), and axes are counted with it.
"""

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
    adam_direction,
    shrink_,
)

Matrices = dict[int, Tensor]  # a batch of square matrices for each preconditioned axis


class SOAP(RuleOptimizer):
    """Vectors, and axes longer than `max_precondition_dim`, are not rotated. The first step only looks."""

    elementwise = False

    def __init__(
        self,
        params: ParamsT,
        lr: float = 3e-3,
        betas: Betas = (0.95, 0.95),
        shampoo_beta: float | None = None,
        weight_decay: float = 1e-2,
        precondition_frequency: int = 10,
        max_precondition_dim: int = 10_000,
        eps: float = 1e-8,
        stacked: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def check(cls, group: Group) -> None:
        if group["precondition_frequency"] < 1:
            raise ValueError("SOAP's precondition_frequency must be at least 1.")

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        if not h.lanes:
            w, g = w[None], g[None]
        batch = g.flatten(0, -3) if h.stacked and g.ndim > 3 else g
        if "bases" not in state:
            axes = [axis for axis in range(1, batch.ndim) if 1 < batch.shape[axis] <= h.max_precondition_dim]
            sides = {axis: batch.shape[axis] for axis in axes if g.ndim > 2 and not h.is_complex}
            state["grams"] = {axis: g.new_zeros(len(batch), side, side) for axis, side in sides.items()}
            _average_grams(state["grams"], batch, h)
            state["bases"] = {axis: _eigenvectors(gram) for axis, gram in state["grams"].items()}
            state["step"] = 0
            return
        direction, correction = adam_direction(
            _rotated(batch, state["bases"]).view_as(g), state, h, raw_eps=True
        )
        add_(
            w, _rotated(direction.reshape_as(batch), state["bases"], back=True).view_as(w), h.lr * -correction
        )
        shrink_(w, h)
        _average_grams(state["grams"], batch, h)
        if state["bases"] and state["step"] % h.precondition_frequency == 0:
            _refresh_bases(state, batch.shape)


def _rotated(x: Tensor, bases: Matrices, back: bool = False) -> Tensor:
    if not bases:
        return x
    shape = x.shape
    for axis in range(1, len(shape)):
        # Each product moves the first axis to the end, so a full round restores their order.
        x = x.reshape(shape[0], shape[axis], -1).mT
        if axis in bases:
            x = x.bmm(bases[axis].mT if back else bases[axis])
    return x.reshape(shape)


def _average_grams(grams: Matrices, g: Tensor, h: Settings) -> None:
    beta = h.betas[1] if h.shampoo_beta is None else h.shampoo_beta
    for axis, gram in grams.items():
        rows = g.movedim(axis, 1).flatten(2)
        if isinstance(beta, Tensor):
            average_(gram, rows.bmm(rows.mT), for_each_matrix(beta, gram))
        else:
            gram.baddbmm_(rows, rows.mT, beta=beta, alpha=1 - beta)


def _eigenvectors(gram: Tensor) -> Tensor:
    """Largest first. `eigh` raises on a diverged lane, and in float32 on some matrices of low rank."""
    finite = gram.nan_to_num(0, 0, 0).to("cpu" if gram.is_mps else gram.device).double()
    vectors: Tensor = torch.linalg.eigh(finite).eigenvectors
    return vectors.flip(2).to(gram).contiguous()


def _refresh_bases(state: State, shape: torch.Size) -> None:
    """One power iteration for each basis; both moments follow it."""
    m, v = (
        _rotated(state["exp_avg"].reshape(shape), state["bases"], back=True),
        state["exp_avg_sq"].reshape(shape),
    )
    for axis, gram in state["grams"].items():
        basis = state["bases"][axis]
        product = gram.bmm(basis)
        order = (basis * product).sum(1).argsort(dim=1, descending=True, stable=True)
        v = v.gather(axis, order.view(len(v), *[1] * (axis - 1), -1, *[1] * (v.ndim - axis - 1)).expand_as(v))
        product = product.gather(2, order[:, None].expand_as(product))
        precision = torch.promote_types(product.dtype, torch.float32)
        state["bases"][axis] = torch.linalg.qr(product.to(precision)).Q.to(basis.dtype).contiguous()
    for name, moment in (("exp_avg", _rotated(m, state["bases"])), ("exp_avg_sq", v)):
        state[name] = moment.reshape_as(state[name])
