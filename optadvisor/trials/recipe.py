"""Settings become an optimizer's arguments, here alone, so that an export is what was probed."""

from typing import Any

from optadvisor.catalog.cards import all_cards
from optadvisor.targets.profile import Profile
from optadvisor.trials.values import Settings


def fixed_arguments(settings: Settings) -> dict[str, Any]:
    return {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in settings.hyperparameters.items()
    }


def arguments(settings: Settings, steps: int) -> dict[str, Any]:
    known = all_cards().get(settings.optimizer)  # the user's own classes count nothing in steps
    shares = known.probe.run_length if known else {}
    return fixed_arguments(settings) | {name: max(1, round(share * steps)) for name, share in shares.items()}


def group_options(settings: Settings, profile: Profile) -> list[dict[str, Any]]:
    """Each group's parameter names, and the options in which it differs from the optimizer's."""
    probe = profile.candidate(settings.optimizer).probe
    if own := profile.own_groups.get(settings.optimizer):
        # They are kept as the user made them, with the rates moved together.
        factor = settings.lr / probe.start_lr
        return [
            group | ({"lr": float(f"{group['lr'] * factor:.6g}")} if "lr" in group else {}) for group in own
        ]
    described = []
    for group in profile.groups:
        options = dict(probe.hidden_group if group.role == "hidden" else probe.other_groups)
        if group.stacked:
            options |= probe.stacked_group
        if group.lr_scale != 1:
            options["lr"] = float(f"{settings.lr * group.lr_scale:.6g}")
        if group.role == "vector" and "weight_decay" in settings.hyperparameters:
            options["weight_decay"] = 0.0
        described.append({"params": list(group.names), **options})
    return described
