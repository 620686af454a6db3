"""Parameter groups by name, for probes and exports."""

from collections.abc import Iterable
from typing import Any

import torch

# What torch.compile, activation checkpointing and FSDP put inside a parameter's name.
WRAPPER_NAMES = {"_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"}


def unwrapped(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in WRAPPER_NAMES)


def groups_by_name(
    model: torch.nn.Module,
    groups: list[dict[str, Any]],
    untrained: Iterable[str] = (),
    may_be_frozen: bool = False,
) -> list[dict[str, Any]]:
    """Swap each group's parameter names for the model's parameters, looking through wrappers.

    `untrained` names those that are left alone even if they require a gradient. With `may_be_frozen`,
    the groups' own need not require one yet.
    """
    wanted = {unwrapped(name) for group in groups for name in group["params"]}
    allowed = wanted | set(map(unwrapped, untrained))
    named = {unwrapped(name): each for name, each in model.named_parameters()}
    trainable = {name for name, each in named.items() if each.requires_grad}
    usable = set(named) if may_be_frozen else trainable
    # DistributedDataParallel or a LightningModule puts one prefix before every name.
    some = min(wanted)
    for prefix in sorted(name.removesuffix(some) for name in usable if name.endswith(some)):
        if {prefix + name for name in wanted} <= usable and trainable <= {prefix + name for name in allowed}:
            return [
                {**group, "params": [named[prefix + unwrapped(name)] for name in group["params"]]}
                for group in groups
            ]
    if any(name.endswith("_flat_param") for name in named):
        raise ValueError(
            "FullyShardedDataParallel has merged this model's parameters, and their names are lost. Pass it "
            "use_orig_params=True, which suits AdamW (`optadvisor export --optimizer adamw`), or shard with "
            "torch.distributed.fsdp.fully_shard, which suits every optimizer."
        )
    raise ValueError(
        "This model's trainable parameters are not the ones that were probed. "
        f"Missing: {sorted(wanted - usable)[:5]}. New: {sorted(trainable - allowed)[:5]}. "
        "Run optadvisor again on this model."
    )
