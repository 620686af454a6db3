"""Parameter groups by name, for probes and exports. Exports embed this code, so that they need only torch."""

from typing import Any

import torch


def groups_by_name(model: torch.nn.Module, groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Swap each group's parameter names for the model's parameters, looking through wrappers."""
    wanted = {name.replace("_orig_mod.", "") for group in groups for name in group["params"]}
    trainable = {
        name.replace("_orig_mod.", ""): parameter
        for name, parameter in model.named_parameters()
        if parameter.requires_grad
    }
    # DistributedDataParallel or a LightningModule puts one prefix before every name.
    some = min(wanted)
    for prefix in [name.removesuffix(some) for name in trainable if name.endswith(some)]:
        if {prefix + name for name in wanted} == set(trainable):
            return [
                {
                    **group,
                    "params": [trainable[prefix + n.replace("_orig_mod.", "")] for n in group["params"]],
                }
                for group in groups
            ]
    raise ValueError(
        "This model's trainable parameters are not the ones that were probed. "
        f"Missing: {sorted(wanted - set(trainable))[:5]}. New: {sorted(set(trainable) - wanted)[:5]}. "
        "Run optadvisor again on this model."
    )
