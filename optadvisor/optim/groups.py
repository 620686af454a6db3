"""Parameter groups by name, for probes and exports."""

from collections.abc import Iterable
from typing import Any

import torch

# What torch.compile, activation checkpointing and FSDP put inside a parameter's name.
WRAPPER_NAMES = {"_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"}


def unwrapped(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in WRAPPER_NAMES)


def groups_by_name(
    model: torch.nn.Module, groups: list[dict[str, Any]], untrained: Iterable[str] = ()
) -> list[dict[str, Any]]:
    """Swap each group's parameter names for the model's parameters, looking through wrappers.

    `untrained` names the parameters that are left alone even if they require a gradient.
    """
    wanted = {unwrapped(name) for group in groups for name in group["params"]}
    left_alone = set(map(unwrapped, untrained))
    trainable = {unwrapped(name): each for name, each in model.named_parameters() if each.requires_grad}
    # DistributedDataParallel or a LightningModule puts one prefix before every name.
    some = min(wanted)
    for prefix in [name.removesuffix(some) for name in trainable if name.endswith(some)]:
        if {prefix + name for name in wanted} == trainable.keys() - {prefix + name for name in left_alone}:
            return [
                {**group, "params": [trainable[prefix + unwrapped(name)] for name in group["params"]]}
                for group in groups
            ]
    raise ValueError(
        "This model's trainable parameters are not the ones that were probed. "
        f"Missing: {sorted(wanted - trainable.keys())[:5]}. "
        f"New: {sorted(trainable.keys() - wanted - left_alone)[:5]}. "
        "Run optadvisor again on this model."
    )
