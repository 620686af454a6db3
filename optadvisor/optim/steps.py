"""The steps that update rules are built from. `w` is a weight, `g` its gradient, `h` the settings."""

import torch
from torch import Tensor

from optadvisor.optim.arithmetic import (
    Number,
    add_,
    add_ratio_,
    added,
    average_,
    average_square_,
    is_zero,
    share,
)
from optadvisor.optim.bundles import State
from optadvisor.optim.settings import Settings


def buffer(state: State, name: str, like: Tensor, start: Number = 0.0) -> Tensor:
    """A tensor of the state, made on first use with the strides of `like`."""
    found: Tensor | None = state.get(name)
    if found is None:
        found = state[name] = torch.zeros_like(like).add_(start)
    return found


def with_decay(g: Tensor, w: Tensor, h: Settings) -> Tensor:
    """Coupled weight decay: the gradient of an L2 penalty joins g."""
    return g if is_zero(h.weight_decay) else added(g, w, h.weight_decay)


def shrink_(w: Tensor, h: Settings) -> None:
    """Decoupled weight decay."""
    if not is_zero(h.weight_decay):
        w.mul_(1 - h.lr * h.weight_decay)


def schedule_factor(h: Settings) -> Number:
    """How far a scheduler has scaled the rate, for rules whose steps are not multiples of `lr`."""
    if is_zero(h.base_lr) and not isinstance(h.lr, Tensor) and h.lr > 0:
        raise ValueError("This optimizer follows `lr` relative to its first value, so build it with lr > 0.")
    return share(h.lr, h.base_lr)


def accumulate_(velocity: Tensor, g: Tensor, momentum: Number) -> Tensor:
    """velocity = momentum × velocity + g"""
    return added(g, velocity, momentum, out=velocity)


def velocity(g: Tensor, state: State, h: Settings) -> Tensor:
    """Heavy-ball momentum as torch keeps it: the first gradient is not dampened."""
    is_first = "momentum_buffer" not in state
    dampened = g if is_zero(h.dampening) or is_first else g * (1 - h.dampening * (h.momentum > 0))
    return accumulate_(buffer(state, "momentum_buffer", g), dampened, h.momentum)


def momentum_step_(w: Tensor, g: Tensor, state: State, h: Settings) -> None:
    """SGD's step: plain, heavy-ball or Nesterov."""
    if is_zero(h.momentum):
        add_(w, g, -h.lr)
    elif h.nesterov:
        add_(add_(w, g, -h.lr), velocity(g, state, h), -h.lr * h.momentum)
    else:
        add_(w, velocity(g, state, h), -h.lr)


def first_moment(g: Tensor, state: State, beta: Number) -> Tensor:
    return average_(buffer(state, "exp_avg", g), g, beta)


def second_moment(g: Tensor, state: State, beta: Number) -> Tensor:
    return average_square_(buffer(state, "exp_avg_sq", g), g, beta)


def moments(g: Tensor, state: State, h: Settings) -> tuple[Tensor, Tensor]:
    return first_moment(g, state, h.betas[0]), second_moment(g, state, h.betas[1])


def bias(beta: Number, state: State) -> Number:
    """The weight that an average started at zero has gathered so far."""
    gathered: Number = 1 - beta ** state["step"]
    return gathered


def adam_denominator(
    v: Tensor, state: State, h: Settings, eps: Number, *, raw_eps: bool = False
) -> tuple[Tensor, Number]:
    """A new tensor d and a number c such that Adam's debiased direction is c × m / d.

    Both corrections go into c and eps, which saves a pass. `raw_eps` adds eps before debiasing.
    """
    root = bias(h.betas[1], state) ** 0.5
    return v.sqrt().add_(eps if raw_eps else eps * root), root / bias(h.betas[0], state)


def adam_step_(
    w: Tensor, m: Tensor, v: Tensor, state: State, h: Settings, eps: Number, *, raw_eps: bool = False
) -> None:
    denominator, correction = adam_denominator(v, state, h, eps, raw_eps=raw_eps)
    add_ratio_(w, m, denominator, h.lr * -correction)


def adam_direction(g: Tensor, state: State, h: Settings, *, raw_eps: bool = False) -> tuple[Tensor, Number]:
    """Update the moments. Adam's direction is the new tensor times the number."""
    m, v = moments(g, state, h)
    denominator, correction = adam_denominator(v, state, h, h.eps, raw_eps=raw_eps)
    return torch.div(m, denominator, out=denominator), correction


def adamw_step_(w: Tensor, g: Tensor, state: State, h: Settings, eps: Number) -> None:
    shrink_(w, h)
    adam_step_(w, *moments(g, state, h), state, h, eps)
