"""Rules that give each weight its own rate, without Adam's pair of moments."""

from torch import Tensor
from torch.optim.optimizer import ParamsT

from optadvisor.optim.arithmetic import (
    add_ratio_,
)
from optadvisor.optim.base import RuleOptimizer, State
from optadvisor.optim.settings import Settings
from optadvisor.optim.steps import (
    buffer,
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
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        g = with_decay(g, w, h)
        squares = buffer(state, "sum", w, h.initial_accumulator_value).addcmul_(g, g)
        add_ratio_(w, g, squares.sqrt().add_(h.eps), h.lr / (-1 - (state["step"] - 1) * h.lr_decay))
