"""Adam, and the variants that change its moments. m̂ and v̂ are the debiased moments."""

import math

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from optadvisor.optim.arithmetic import (
    add_,
    add_ratio_,
    added,
    average_,
    log,
    smaller,
)
from optadvisor.optim.base import Betas, RuleOptimizer
from optadvisor.optim.bundles import State
from optadvisor.optim.settings import Group, Settings, require_positive
from optadvisor.optim.steps import (
    adam_denominator,
    adam_step_,
    bias,
    buffer,
    first_moment,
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
        *,
        foreach: bool | None = None,
        capturable: bool = False,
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
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        RuleOptimizer.__init__(self, params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        shrink_(w, h)
        cls.descend(w, g, state, h)


class AMSGrad(Adam):
    """Adam with the largest v so far in place of v."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = True,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        RuleOptimizer.__init__(self, params, locals())


class AdaMax(RuleOptimizer):
    """u = max(β2 × u, |g| + eps);  w −= lr × m̂ / u"""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 2e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        g = with_decay(g, w, h)
        scratch = g.abs().add_(h.eps)
        peak = buffer(state, "exp_inf", w).mul_(h.betas[1]).clamp_(min=scratch)
        m = first_moment(g, state, h.betas[0])
        add_ratio_(w, m, peak, h.lr / -bias(h.betas[0], state), scratch)


class NAdam(RuleOptimizer):
    """Adam with Nesterov's look-ahead, and a momentum that rises from β1 / 2 to β1."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 2e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum_decay: float = 4e-3,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        g = with_decay(g, w, h)
        m, v = moments(g, state, h)
        now, coming = (
            h.betas[0] * (1 - 0.5 * 0.96 ** ((state["step"] + ahead) * h.momentum_decay)) for ahead in (0, 1)
        )
        product = state["mu_product"] = now * state.get("mu_product", 1.0)
        of_g, of_m = (1 - now) / (1 - product), coming / (1 - product * coming)
        root = bias(h.betas[1], state) ** 0.5
        add_ratio_(w, added(g, m, of_m / of_g), v.sqrt().add_(h.eps * root), h.lr * -(of_g * root))


class RAdam(RuleOptimizer):
    """Momentum SGD until v rests on enough gradients (ρ > 5), then Adam with a rate that rises to lr."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        m, v = moments(with_decay(g, w, h), state, h)
        beta2, step = h.betas[1], state["step"]
        limit = 2 / (1 - beta2) - 1
        rho = limit - 2 * step * beta2**step / bias(beta2, state)
        early, early_correction = rho <= 5, 1 / bias(h.betas[0], state)
        if early is True:
            add_(w, m, h.lr * -early_correction)
            return
        denominator, correction = adam_denominator(v, state, h, h.eps, raw_eps=True)
        correction = correction * ((rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho)) ** 0.5
        if isinstance(early, Tensor):
            denominator.mul_(~early).add_(early)
            correction = torch.where(early, early_correction, correction)
        add_ratio_(w, m, denominator, h.lr * -correction)


class DiffGrad(RuleOptimizer):
    """Adam's step times sigmoid(|g − the previous g|), which halves it where the gradient is steady."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        g = with_decay(g, w, h)
        m, v = moments(g, state, h)
        previous = buffer(state, "previous_grad", w)
        adam_step_(w, previous.sub_(g).abs_().sigmoid_().mul_(m), v, state, h, h.eps, raw_eps=True)
        previous.copy_(g)


class Yogi(RuleOptimizer):
    """Adam with v −= (1 − β2) × sign(v − g²) × g², so that v falls slowly when gradients vanish."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-3,
        initial_accumulator: float = 1e-6,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        g = with_decay(g, w, h)
        m = average_(buffer(state, "exp_avg", w, h.initial_accumulator), g, h.betas[0])
        v, square = buffer(state, "exp_avg_sq", w, h.initial_accumulator), g * g
        add_(v, square.mul_((v - square).sign_()), h.betas[1] - 1)
        adam_step_(w, m, v, state, h, h.eps)


class AdEMAMix(RuleOptimizer):
    """AdamW with a second, slow momentum s, of memory β3:  w −= lr × (m̂ + alpha × s) / (√v̂ + eps)

    Over `t_alpha_beta3` steps alpha rises from 0, and the half-life of s from that of m, both linearly.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float, float] = (0.9, 0.999, 0.9999),
        weight_decay: float = 0.0,
        alpha: float = 5.0,
        t_alpha_beta3: int | None = None,
        eps: float = 1e-8,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def check(cls, group: Group) -> None:
        if group["t_alpha_beta3"] is not None:
            for value in (group["t_alpha_beta3"], group["betas"][0], group["betas"][2]):
                require_positive("With a warm-up, AdEMAMix's t_alpha_beta3, first beta and third beta", value)

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        alpha, beta3 = h.alpha, h.betas[2]
        if h.t_alpha_beta3 is not None:
            warmed = smaller(1.0, state["step"] / h.t_alpha_beta3)
            warming = math.e ** (1 / ((1 - warmed) / log(h.betas[0]) + warmed / log(beta3)))
            alpha, beta3 = alpha * warmed, smaller(warming, beta3)
        shrink_(w, h)
        m, v = moments(g, state, h)
        slow = average_(buffer(state, "exp_avg_slow", w), g, beta3)
        adam_step_(w, added(m, slow, alpha * bias(h.betas[0], state)), v, state, h, h.eps)


class QHAdam(RuleOptimizer):
    """w −= lr × (ν1 × m̂ + (1 − ν1) × g) / (√(ν2 × v̂ + (1 − ν2) × g²) + eps)"""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: Betas = (0.9, 0.999),
        nus: tuple[float, float] = (1.0, 1.0),
        weight_decay: float = 0.0,
        eps: float = 1e-8,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        g = with_decay(g, w, h)
        square = g * g
        # These weights keep the moments debiased.
        m = buffer(state, "exp_avg", w).lerp_(g, (1 - h.betas[0]) / bias(h.betas[0], state))
        v = buffer(state, "exp_avg_sq", w).lerp_(square, (1 - h.betas[1]) / bias(h.betas[1], state))
        add_ratio_(w, g.lerp(m, h.nus[0]), square.lerp_(v, h.nus[1]).sqrt_().add_(h.eps), -h.lr)
