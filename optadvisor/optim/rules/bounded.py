"""Adam with a limit on each weight's own rate."""

from torch import Tensor
from torch.optim.optimizer import ParamsT

from optadvisor.optim.arithmetic import (
    average_,
)
from optadvisor.optim.base import Betas, RuleOptimizer
from optadvisor.optim.bundles import State
from optadvisor.optim.settings import Group, Settings, require_positive
from optadvisor.optim.steps import (
    adam_denominator,
    buffer,
    moments,
    schedule_factor,
    shrink_,
    with_decay,
)


class AdaBound(RuleOptimizer):
    """The rates are clipped to a band that closes on `final_lr`, which a scheduler scales as it does `lr`."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: Betas = (0.9, 0.999),
        final_lr: float = 0.1,
        gamma: float = 1e-3,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def check(cls, group: Group) -> None:
        require_positive("AdaBound's gamma", group["gamma"])

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        m, rates = _moment_and_rates(with_decay(g, w, h), state, h)
        final, progress = h.final_lr * schedule_factor(h), h.gamma * state["step"]
        w.addcmul_(m, rates.clamp_(final * (progress / (progress + 1)), final * (1 + 1 / progress)), value=-1)


class AdaMod(RuleOptimizer):
    """Each rate is capped by its own long average, which starts at zero and so is a warm-up too."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: Betas = (0.9, 0.999),
        beta3: float = 0.999,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        shrink_(w, h)
        m, rates = _moment_and_rates(g, state, h)
        w.addcmul_(m, rates.clamp_(max=average_(buffer(state, "exp_avg_lr", w), rates, h.beta3)), value=-1)


def _moment_and_rates(g: Tensor, state: State, h: Settings) -> tuple[Tensor, Tensor]:
    m, v = moments(g, state, h)
    denominator, correction = adam_denominator(v, state, h, h.eps, raw_eps=True)
    return m, denominator.reciprocal_().mul_(h.lr * correction)
