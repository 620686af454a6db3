"""The user's model, made ready to train or to be scored."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from optadvisor.errors import InputError


def adopt_model(made: object, device: torch.device) -> nn.Module:
    """What `make_model` returned, ready to train."""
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
    model = getattr(made, "_orig_mod", made).to(device)
    model.zero_grad()
    resting = list(_resting_parts(model)) if model.training else []
    model.train()
    for part in resting:
        part.training = False
    return model


def _resting_parts(module: nn.Module) -> Iterator[nn.Module]:
    """Those kept in eval mode on purpose. `from_pretrained` leaves a model so only until it is trained."""
    if not module.training:
        is_loaded = hasattr(type(module), "from_pretrained") and not isinstance(module, nn.Embedding)
        if is_loaded and any(parameter.requires_grad for parameter in module.parameters()):
            return
        yield module
    for child in module.children():
        yield from _resting_parts(child)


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


def ids_of_parts(model: nn.Module) -> set[int]:
    """Of its modules, and of the tensors and containers that they hold."""
    parts = [part for module in model.modules() for part in (module, *vars(module).values())]
    inner = [each for part in parts if isinstance(part, dict) for each in part.values()]
    return set(map(id, [*parts, *inner]))
