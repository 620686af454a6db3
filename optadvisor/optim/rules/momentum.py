"""SGD and the rules that change its momentum."""

from torch import Tensor
from torch.optim.optimizer import ParamsT

from optadvisor.optim.arithmetic import (
    is_zero,
)
from optadvisor.optim.base import RuleOptimizer, State
from optadvisor.optim.settings import Group, Settings
from optadvisor.optim.steps import (
    momentum_step_,
    with_decay,
)


class SGD(RuleOptimizer):
    """b = momentum × b + g;  w −= lr × b"""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def check(cls, group: Group) -> None:
        if group["nesterov"] and (is_zero(group["momentum"]) or not is_zero(group["dampening"])):
            raise ValueError("Nesterov momentum needs a momentum above zero and no dampening.")

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        momentum_step_(w, with_decay(g, w, h), state, h)


class NAG(SGD):
    """b = momentum × b + g;  w −= lr × (g + momentum × b). The weights are the look-ahead point."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        momentum: float = 0.9,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = True,
    ) -> None:
        RuleOptimizer.__init__(self, params, locals())
