"""Untouched copies of the user's model."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from optadvisor.errors import InputError


def copy_model(model: nn.Module) -> nn.Module:
    # `deepcopy` refuses a tensor that was computed from a parameter, as weight normalisation keeps one.
    computed = {
        id(value): value.detach().clone()
        for module in model.modules()
        for value in vars(module).values()
        if isinstance(value, torch.Tensor) and not value.is_leaf
    }
    # Nor can it copy a lazy layer's buffers.
    buffers: list[Any] = [buffer for buffer in model.buffers() if nn.parameter.is_lazy(buffer)]
    lazy = {id(buffer): type(buffer)(device=buffer.device, dtype=buffer.dtype) for buffer in buffers}
    return copy.deepcopy(model, computed | lazy)


def adopt_model(made: object, device: torch.device) -> nn.Module:
    """Our own copy of what `make_model` returned, ready to train."""
    if not isinstance(made, nn.Module):
        several = " Training with several models or optimizers, as a GAN does, is not supported."
        hint = several if isinstance(made, tuple | list | dict) else ""
        raise InputError(f"make_model returned {type(made).__name__}. It must return one nn.Module.{hint}")
    trainable = [parameter for parameter in made.parameters() if parameter.requires_grad]
    if not trainable:
        raise InputError("make_model returned a model with no trainable parameters. Check `requires_grad`.")
    if narrow := {parameter.dtype for parameter in trainable} & {torch.float16, torch.bfloat16}:
        raise InputError(
            f"make_model returned trainable weights in {narrow.pop()}, which lose small updates. "
            "Keep the weights in float32, and set AUTOCAST to that dtype."
        )
    model = copy_model(getattr(made, "_orig_mod", made)).to(device)
    model.zero_grad()
    # A pretrained model arrives in eval mode. A part of a training model is kept there on purpose.
    if not model.training:
        model.train()
    return model


@contextmanager
def in_eval_mode(model: nn.Module, wanted: bool = True) -> Iterator[None]:
    """Each submodule gets its own mode back afterwards."""
    modes = [(module, module.training) for module in model.modules()]
    if wanted:
        model.eval()
    try:
        yield
    finally:
        for module, mode in modes:
            module.training = mode
