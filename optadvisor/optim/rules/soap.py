"""SOAP: Adam in the eigenbasis of Shampoo's preconditioner."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from optadvisor.optim.arithmetic import (
    add_,
    average_,
)
from optadvisor.optim.base import Betas, RuleOptimizer
from optadvisor.optim.bundles import State
from optadvisor.optim.matrices import add_lower_gram_, batch_shape, for_each_matrix, mirrored
from optadvisor.optim.settings import Group, Settings
from optadvisor.optim.steps import (
    adam_direction,
    adam_step_,
    buffer,
    moments,
    shrink_,
)

# A batch of square matrices for each preconditioned axis of a batch of tensors, whose own axis is 0.
Matrices = dict[int, Tensor]
LONGEST_JOINED_AXIS = 32  # below this, a product costs what reading its operand does


class SOAP(RuleOptimizer):
    """Vectors, and axes longer than `max_precondition_dim`, are not rotated. The first step only looks."""

    elementwise = False
    matrices_only = True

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
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def check(cls, group: Group) -> None:
        if group["precondition_frequency"] < 1:
            raise ValueError("SOAP's precondition_frequency must be at least 1.")

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        if "exp_avg" not in state:
            _look(g, state, h)
        elif h.elementwise:
            adam_step_(w, *moments(g, state, h), state, h, h.eps, raw_eps=True)
            shrink_(w, h)
        else:
            g_batch, grams, bases = _batched(g, state, h)
            direction, correction = adam_direction(
                _rotated(g_batch, bases).reshape_as(g), state, h, raw_eps=True
            )
            add_(
                w, _rotated(direction.reshape_as(g_batch), bases, back=True).reshape_as(w), h.lr * -correction
            )
            shrink_(w, h)
            _average_grams(grams, g_batch, batch_shape(g, h), h)
            if bases and state.get("host_step", state["step"]) % h.precondition_frequency == 0:
                _refresh_bases(grams, bases, state["exp_avg"], state["exp_avg_sq"], g_batch.shape)

    @classmethod
    def phase_of(cls, group: Group, state: State, run_step: int) -> int | None:
        return 0 if (state["step"] + 1) % group["precondition_frequency"] else None  # QR waits on the device

    @classmethod
    def has_phases(cls, group: Group) -> bool:
        return True

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for w, kept in self.state.items():
            if "bases" in kept:  # saved by version 0.1, in which every tensor had a leading axis of 1
                for old, new in (("grams", "gram"), ("bases", "basis")):
                    kept.update({f"{new}_{axis}": matrices[0] for axis, matrices in kept.pop(old).items()})
                for name in ("exp_avg", "exp_avg_sq"):
                    kept[name] = kept[name][0] if name in kept else torch.zeros_like(w)


def _look(g: Tensor, state: State, h: Settings) -> None:
    """The first step, which makes the state and does not count."""
    buffer(state, "exp_avg", g), buffer(state, "exp_avg_sq", g)
    state["step"] = 0
    if h.elementwise:
        return
    batch = batch_shape(g, h)
    for axis, side in enumerate(g.shape[len(batch) :], start=1):
        if 1 < side <= h.max_precondition_dim:
            state[f"gram_{axis}"], state[f"basis_{axis}"] = (
                g.new_zeros(*batch, side, side) for _ in range(2)
            )
    g_batch, grams, bases = _batched(g, state, h)
    _average_grams(grams, g_batch, batch, h)
    for axis, gram in grams.items():
        bases[axis].copy_(_eigenvectors(gram))


def _batched(g: Tensor, state: State, h: Settings) -> tuple[Tensor, Matrices, Matrices]:
    """The gradient, and views of the Gram matrices and the bases, each with one leading axis."""
    g = g.reshape(-1, *g.shape[len(batch_shape(g, h)) :])
    axes = [axis for axis in range(1, g.ndim) if f"basis_{axis}" in state]
    grams, bases = (
        {axis: state[f"{name}_{axis}"].view(-1, g.shape[axis], g.shape[axis]) for axis in axes}
        for name in ("gram", "basis")
    )
    return g, grams, bases


def _rotated(x: Tensor, bases: Matrices, back: bool = False) -> Tensor:
    if x.ndim == 3:
        x = (bases[1] if back else bases[1].mT).bmm(x) if 1 in bases else x
        return x.bmm(bases[2].mT if back else bases[2]) if 2 in bases else x
    shape = x.shape
    for side, basis in _turns(shape, bases):
        # Each product moves the first axis to the end, so a full round restores their order.
        x = x.reshape(shape[0], side, -1).mT
        if basis is not None:
            x = x.bmm(basis.mT if back else basis)
    return x.reshape(shape)


def _turns(shape: torch.Size, bases: Matrices) -> list[tuple[int, Tensor | None]]:
    """Each axis's length and basis. Short neighbours, such as a kernel's 3 × 3, turn as one."""
    turns: list[tuple[int, Tensor | None]] = []
    for axis, side in enumerate(shape[1:], start=1):
        length, before = turns[-1] if turns else (0, None)
        if before is not None and axis in bases and length * side <= LONGEST_JOINED_AXIS:
            kronecker = before[:, :, None, :, None] * bases[axis][:, None, :, None, :]
            turns[-1] = length * side, kronecker.reshape(-1, length * side, length * side)
        elif side > 1:
            turns.append((side, bases.get(axis)))
    return turns


def _average_grams(grams: Matrices, g: Tensor, batch: torch.Size, h: Settings) -> None:
    beta = for_each_matrix(h.betas[1] if h.shampoo_beta is None else h.shampoo_beta, batch, h)
    for axis, gram in grams.items():
        rows = g.movedim(axis, 1).flatten(2)
        if isinstance(beta, Tensor):
            average_(gram, rows.bmm(rows.mT), beta)
        else:
            add_lower_gram_(gram, rows, kept=beta, added=1 - beta)


def _eigenvectors(gram: Tensor) -> Tensor:
    """Largest first. `eigh` raises on a diverged lane, and in float32 on some matrices of low rank."""
    finite = gram.nan_to_num(0, 0, 0).to("cpu" if gram.is_mps else gram.device).double()
    vectors: Tensor = torch.linalg.eigh(finite).eigenvectors
    return vectors.flip(2).to(gram)


def _refresh_bases(grams: Matrices, bases: Matrices, m: Tensor, v: Tensor, shape: torch.Size) -> None:
    """One power iteration for each basis; both moments follow it."""
    plain_m, sorted_v = _rotated(m.reshape(shape), bases, back=True), v.reshape(shape)
    for axis, basis in bases.items():
        product = mirrored(grams[axis]).bmm(basis)
        order = (basis * product).sum(1).argsort(dim=1, descending=True, stable=True)
        along_axis = order.view(shape[0], *[1] * (axis - 1), -1, *[1] * (len(shape) - axis - 1))
        sorted_v = sorted_v.gather(axis, along_axis.expand(shape))
        product = product.gather(2, order[:, None].expand_as(product))
        basis.copy_(torch.linalg.qr(product.to(torch.promote_types(product.dtype, torch.float32))).Q)
    m.copy_(_rotated(plain_m, bases).reshape_as(m))
    v.copy_(sorted_v.reshape_as(v))
