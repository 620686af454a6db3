"""The table behind every optimizer test and the step benchmark: each card's oracle, and telling settings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from unittest import mock

import prodigyopt
import pytorch_optimizer
import schedulefree
import timm.optim
import torch
import torch_optimizer


def noisy(weights, noise):
    """Gradients of a bowl, with noise whose size varies from step to step."""
    return [(w - 1 + n) * n.flatten()[0].exp() for w, n in zip(weights, noise, strict=True)]


def steady(weights, noise):
    return [w - 1 + 0.01 * n for w, n in zip(weights, noise, strict=True)]


def sometimes_orthogonal(weights, noise):
    """Orthogonal to each row of the weights, to the whole tensor, or to neither, by turns."""
    grads = []
    for w, n in zip(weights, noise, strict=True):
        turn = n.flatten()[0]
        axes = tuple(range(1 if turn > 0.4 and w.ndim > 1 else 0, w.ndim))
        along = (w * n).sum(axes, keepdim=True) / (w * w).sum(axes, keepdim=True)
        grads.append(n - w * along if turn > -0.4 else n)
    return grads


def schedule_free(params, **settings):
    optimizer = schedulefree.AdamWScheduleFree(params, **settings)
    optimizer.train()
    return optimizer


class MuonWithoutBfloat16(torch.optim.Muon):
    """torch's Muon, kept in the weights' type on a CPU, where bfloat16 is inexact and mostly very slow."""

    def step(self):
        with mock.patch.object(
            torch.Tensor, "bfloat16", lambda x: x.to(torch.bfloat16) if x.is_cuda else x.clone()
        ):
            return super().step()


@dataclass(frozen=True)
class Row:
    oracle: Callable
    settings: dict = field(default_factory=dict)  # reach the rare branches; used by every test
    variants: tuple = ()  # further settings, each laid over those above
    gradients: Callable = noisy
    shapes: tuple = ((4, 3), (5,), (3, 2, 2, 2), ())  # what the oracle takes
    tolerance: float = 1e-9
    untimed_steps: int = 1  # before the step that the benchmark should time
    cycle: int = 1  # steps that the benchmark times together, because one of them costs more
    whole_model: bool = False  # one tensor's step depends on the others'


DECAY = {"weight_decay": 0.1}
HEAVY = {"lr": 0.01, "momentum": 0.9, **DECAY}
ADAM = {"lr": 0.02, "betas": (0.8, 0.9), "eps": 1e-4, **DECAY}
MOMENTA = ({"nesterov": True}, {"dampening": 0.3}, {"momentum": 0.0})
NO_SCALAR = ((4, 3), (5,), (3, 2, 2, 2))

TABLE = {
    "sgd": Row(torch.optim.SGD, HEAVY, MOMENTA),
    "nag": Row(partial(torch.optim.SGD, momentum=0.9, nesterov=True), HEAVY),
    "sgdw": Row(timm.optim.SGDW, HEAVY, MOMENTA),
    "asgd": Row(torch.optim.ASGD, {"lambd": 0.1, "t0": 5.0, **DECAY}),
    "pid": Row(pytorch_optimizer.PID, HEAVY | {"lr": 1e-3}, MOMENTA[1:]),
    "aggmo": Row(torch_optimizer.AggMo, DECAY, ({"betas": (0.0, 0.9, 0.99, 0.999)},)),
    "qhm": Row(torch_optimizer.QHM, HEAVY),
    "sgdp": Row(torch_optimizer.SGDP, HEAVY, MOMENTA, sometimes_orthogonal, NO_SCALAR),
    "adamp": Row(torch_optimizer.AdamP, ADAM, MOMENTA[:1], sometimes_orthogonal, NO_SCALAR),
    "adagrad": Row(torch.optim.Adagrad, {"lr_decay": 0.1, "initial_accumulator_value": 0.5, **DECAY}),
    "adadelta": Row(torch.optim.Adadelta, DECAY),
    "rmsprop": Row(torch.optim.RMSprop, DECAY, ({"centered": True, "momentum": 0.5},)),
    "madgrad": Row(torch_optimizer.MADGRAD, DECAY, MOMENTA[2:]),
    "rprop": Row(torch.optim.Rprop, {"step_sizes": (4e-3, 0.02)}),
    "lion": Row(timm.optim.Lion, {"lr": 0.01, **DECAY}),
    "adam": Row(torch.optim.Adam, ADAM),
    "adamw": Row(torch.optim.AdamW, ADAM, ({"amsgrad": True},)),
    "ademamix": Row(
        partial(pytorch_optimizer.AdEMAMix, weight_decouple=True),
        ADAM | {"betas": (0.8, 0.9, 0.99)},
        ({"t_alpha_beta3": 20},),
    ),
    "amsgrad": Row(partial(torch.optim.Adam, amsgrad=True), ADAM),
    "adamax": Row(torch.optim.Adamax, ADAM),
    "nadam": Row(torch.optim.NAdam, ADAM | {"momentum_decay": 0.5}),
    "radam": Row(torch.optim.RAdam, ADAM, untimed_steps=5),
    "diffgrad": Row(torch_optimizer.DiffGrad, ADAM),
    "yogi": Row(torch_optimizer.Yogi, ADAM),
    "qhadam": Row(torch_optimizer.QHAdam, ADAM | {"nus": (0.7, 0.8)}),
    "adabound": Row(torch_optimizer.AdaBound, ADAM | {"gamma": 0.2, "final_lr": 0.01}),
    "adamod": Row(torch_optimizer.AdaMod, ADAM | {"beta3": 0.8}),
    "lamb": Row(partial(timm.optim.Lamb, max_grad_norm=None, always_adapt=True), ADAM),
    "lars": Row(partial(timm.optim.Lars, always_adapt=True), HEAVY | {"trust_coeff": 0.1}, MOMENTA),
    "novograd": Row(timm.optim.NvNovoGrad, ADAM),
    # Our floor for the variance is lower than torch's default one.
    "adafactor": Row(
        partial(torch.optim.Adafactor, eps=(1e-15, 1e-3)), {"lr": 0.2, **DECAY}, ({"eps": (None, 1.0)},)
    ),
    # The oracle tests each tensor for the switch, and we test the whole model. A wide eps brings it on.
    "swats": Row(
        partial(pytorch_optimizer.SWATS, eps=1e-9),
        ADAM | {"eps": 0.05},
        gradients=steady,
        shapes=((4, 3),),
        whole_model=True,
    ),
    # It has no oracle after the handover, which test_particulars.py covers.
    "adamw-nag": Row(torch.optim.AdamW, ADAM),
    "prodigy": Row(
        prodigyopt.Prodigy,
        {"d0": 1e-3, **DECAY},
        ({"use_bias_correction": True, "safeguard_warmup": True, "beta3": 0.9, "lr": 0.5, "d_coef": 2.0},),
        steady,
        whole_model=True,
    ),
    "schedule-free-adamw": Row(schedule_free, ADAM | {"warmup_steps": 5, "r": 0.5}),
    # The oracle takes only matrices.
    "muon": Row(
        MuonWithoutBfloat16,
        {"lr": 0.02},
        ({"adjust_lr_fn": "match_rms_adamw"}, {"adjust_lr_fn": "spectral_unclamped", "nesterov": False}),
        shapes=((4, 4), (9, 3), (3, 9)),
    ),
    # The oracle's QR is float32. A matrix that is not square has no unique first eigenbasis.
    "soap": Row(
        pytorch_optimizer.SOAP,
        {"precondition_frequency": 4},
        ({"shampoo_beta": 0.8},),
        shapes=((4, 4), (5,), (3, 2, 2, 2)),
        tolerance=1e-6,
        cycle=10,
    ),
}
