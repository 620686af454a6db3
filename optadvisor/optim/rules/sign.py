"""Rules that use only the sign of the gradient, or of its average."""

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from optadvisor.optim.arithmetic import (
    add_,
)
from optadvisor.optim.base import Betas, RuleOptimizer
from optadvisor.optim.bundles import State
from optadvisor.optim.settings import Group, Settings
from optadvisor.optim.steps import (
    buffer,
    first_moment,
    schedule_factor,
    shrink_,
)


class Rprop(RuleOptimizer):
    """iRprop−: a weight's step grows while its gradient keeps its sign; after a flip it shrinks and waits.

    The steps start at the `lr` given here, and a scheduler scales every move.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50.0),
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def check(cls, group: Group) -> None:
        shrink, grow = map(torch.as_tensor, group["etas"])
        if not ((shrink > 0) & (shrink < 1) & (grow > 1)).all():
            raise ValueError("Rprop's etas must be one factor between 0 and 1, then one above 1.")

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        sizes, previous = buffer(state, "step_size", w, start=h.base_lr), buffer(state, "previous_sign", w)
        sign = g.sign()
        agreement = previous.mul_(sign)
        flipped = agreement.clamp(max=0)  # −1 or 0; masks would be several times slower
        add_(sizes, agreement.clamp_(min=0).mul_(sizes), h.etas[1] - 1)
        add_(sizes, torch.mul(flipped, sizes, out=agreement), 1 - h.etas[0])
        sizes.clamp_(min=h.step_sizes[0]).clamp_(max=h.step_sizes[1])
        torch.addcmul(sign, sign, flipped, out=previous)
        add_(w, torch.mul(previous, sizes, out=sign), -schedule_factor(h))


class Lion(RuleOptimizer):
    """w −= lr × sign(β1 × m + (1 − β1) × g), and then m follows g with β2"""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-4,
        betas: Betas = (0.9, 0.99),
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        shrink_(w, h)
        add_(w, g.lerp(buffer(state, "exp_avg", w), h.betas[0]).sign_(), -h.lr)
        first_moment(g, state, h.betas[1])
