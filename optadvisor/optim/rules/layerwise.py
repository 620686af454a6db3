"""Rules that scale each tensor's step by a norm of the whole tensor."""

from torch import Tensor
from torch.optim.optimizer import ParamsT

from optadvisor.optim.arithmetic import (
    add_,
    is_zero,
    norm,
    ratio_or_one,
)
from optadvisor.optim.base import Betas, RuleOptimizer, State
from optadvisor.optim.settings import Settings
from optadvisor.optim.steps import (
    adam_direction,
)


class LAMB(RuleOptimizer):
    """u = Adam's direction + weight_decay × w;  w −= lr × ‖w‖ / ‖u‖ × u"""

    elementwise = False

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        direction, correction = adam_direction(g, state, h)
        if not is_zero(h.weight_decay):
            add_(direction, w, h.weight_decay / correction)
        trust = ratio_or_one(norm(w, h.lanes), norm(direction, h.lanes).mul_(correction))
        add_(w, direction, trust.mul_(h.lr * -correction))
