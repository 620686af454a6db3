"""A candidate's settings become an optimizer and its schedule, as its export builds them."""

import pkgutil
from collections.abc import Callable
from typing import Any

from torch import nn
from torch.optim import Optimizer

from optadvisor import optim
from optadvisor.catalog.cards import Card
from optadvisor.optim.groups import groups_by_name
from optadvisor.optim.schedule import WarmupSchedule
from optadvisor.targets.profile import Profile
from optadvisor.trials import recipe
from optadvisor.trials.values import Settings


def class_of(known: Card) -> Callable[..., Any]:
    if known.origin == "user":
        return pkgutil.resolve_name(known.class_name)
    return getattr(optim, known.class_name)


def build_candidate(
    settings: Settings, profile: Profile, model: nn.Module, steps: int
) -> tuple[Optimizer, WarmupSchedule]:
    groups = groups_by_name(model, recipe.group_options(settings, profile), profile.untrained)
    optimizer = class_of(profile.candidate(settings.optimizer))(groups, **recipe.arguments(settings, steps))
    getattr(optimizer, "train", lambda: None)()
    return optimizer, WarmupSchedule(optimizer, steps, settings.schedule.warmup, settings.schedule.shape)
