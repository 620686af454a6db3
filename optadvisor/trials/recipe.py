"""Settings become an optimizer's arguments, here alone, so that an export is what was probed."""

from collections.abc import Sequence
from typing import Any

from optadvisor.catalog.cards import card
from optadvisor.targets.profile import Group
from optadvisor.trials.values import Settings


def fixed_arguments(settings: Settings) -> dict[str, Any]:
    return {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in settings.hyperparameters.items()
    }


def arguments(settings: Settings, steps: int) -> dict[str, Any]:
    shares = card(settings.optimizer).probe.run_length
    return fixed_arguments(settings) | {name: max(1, round(share * steps)) for name, share in shares.items()}


def group_options(settings: Settings, groups: Sequence[Group]) -> list[dict[str, Any]]:
    """Each group's parameter names, and the options in which it differs from the optimizer's."""
    probe = card(settings.optimizer).probe
    described = []
    for group in groups:
        options = dict(probe.hidden_group if group.role == "hidden" else probe.other_groups)
        if group.lr_scale != 1:
            options["lr"] = float(f"{settings.lr * group.lr_scale:.6g}")
        if group.role == "vector" and "weight_decay" in settings.hyperparameters:
            options["weight_decay"] = 0.0
        described.append({"params": list(group.names), **options})
    return described
