"""SGD and the rules that change its momentum."""

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from optadvisor.optim.arithmetic import (
    add_,
    average_,
    is_zero,
    larger,
)
from optadvisor.optim.base import RuleOptimizer
from optadvisor.optim.bundles import State
from optadvisor.optim.settings import Group, Settings
from optadvisor.optim.steps import (
    accumulate_,
    buffer,
    first_moment,
    momentum_step_,
    shrink_,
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
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def check(cls, group: Group) -> None:
        if group["nesterov"] and (is_zero(group["momentum"]) or not is_zero(group["dampening"])):
            raise ValueError("Nesterov momentum needs a momentum above zero and no dampening.")

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        if is_zero(h.momentum):
            shrink_(w, h)  # the same as coupled decay here, and it needs no temporary
        else:
            g = with_decay(g, w, h)
        momentum_step_(w, g, state, h)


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
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        RuleOptimizer.__init__(self, params, locals())


class SGDW(SGD):
    """SGD with decoupled decay: w shrinks by lr × weight_decay, outside the momentum."""

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        shrink_(w, h)
        momentum_step_(w, g, state, h)


class ASGD(RuleOptimizer):
    """SGD at the rate lr / (1 + lambd × lr × t)^alpha. `state["ax"]` averages the weights after step t0."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        g = with_decay(g, w, h)
        # As in torch, each step fixes the next one's rate.
        rate = state.get("eta", h.lr)
        add_(w.mul_(1 - h.lambd * rate), g, -rate)
        newest = 1 / larger(1.0, state["step"] - 1 - h.t0)
        if is_zero(newest - 1):
            buffer(state, "ax", w).copy_(w)
        else:
            buffer(state, "ax", w).lerp_(w, newest)
        state["eta"] = h.lr / (1 + h.lambd * h.lr * state["step"]) ** h.alpha


class PID(RuleOptimizer):
    """w −= lr × (g + integral × I + derivative × D)

    I is the momentum, and D the average change of the gradient. At momentum 0 it is plain SGD.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        derivative: float = 10.0,
        integral: float = 5.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        g = with_decay(g, w, h)
        add_(w, g, -h.lr)
        if is_zero(h.momentum):
            return
        previous = buffer(state, "previous_grad", w, start=g)
        change = average_(buffer(state, "derivative", w), torch.sub(g, previous, out=previous), h.momentum)
        previous.copy_(g)
        rate = -h.lr * (h.momentum > 0)
        add_(
            w, accumulate_(buffer(state, "integral", w), g, h.momentum), rate * h.integral * (1 - h.dampening)
        )
        add_(w, change, rate * h.derivative)


class AggMo(RuleOptimizer):
    """One velocity for each of `betas`;  w −= lr × their mean"""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, ...] = (0.0, 0.9, 0.99),
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @staticmethod
    def fits(value: object, default: tuple[float, ...]) -> bool:
        return isinstance(value, tuple) and len(value) > 0

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        g = with_decay(g, w, h)
        for index, beta in enumerate(h.betas):
            add_(w, accumulate_(buffer(state, f"velocity_{index}", w), g, beta), h.lr / -len(h.betas))


class QHM(RuleOptimizer):
    """w −= lr × (nu × m + (1 − nu) × g), with m not debiased"""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        momentum: float = 0.0,
        nu: float = 0.7,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, locals())

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        g = with_decay(g, w, h)
        add_(w, first_moment(g, state, h.momentum), -h.lr * h.nu)
        add_(w, g, h.lr * (h.nu - 1))
