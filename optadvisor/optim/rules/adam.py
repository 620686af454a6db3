"""Adam, and the variants that change its moments. m̂ and v̂ are the debiased moments."""

from torch import Tensor
from torch.optim.optimizer import ParamsT

from optadvisor.optim.base import Betas, RuleOptimizer, State
from optadvisor.optim.settings import Settings
from optadvisor.optim.steps import (
    adam_step_,
    buffer,
    moments,
    shrink_,
    with_decay,
)


class Adam(RuleOptimizer):
    """w −= lr × m̂ / (√v̂ + eps). With `amsgrad`, the largest v so far stands in for v."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        cls.descend(w, with_decay(g, w, h), state, h)

    @staticmethod
    def descend(w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        m, v = moments(g, state, h)
        if h.amsgrad:
            v = buffer(state, "max_exp_avg_sq", w).clamp_(min=v)
        adam_step_(w, m, v, state, h, h.eps)


class AdamW(Adam):
    """Adam with decoupled decay: w shrinks by lr × weight_decay."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
    ) -> None:
        RuleOptimizer.__init__(self, params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        shrink_(w, h)
        cls.descend(w, g, state, h)
