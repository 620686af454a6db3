"""Settings in the place of one of the script's optimizers, on the same parameters.

The script's own instance, the host, stays where it is. Its scheduler and its hand-set rates go on acting on
it, but under a candidate it moves nothing.
"""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from types import MethodType
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from optadvisor.errors import InputError
from optadvisor.optim.schedule import WarmupSchedule, rate_factor
from optadvisor.targets.profile import Profile
from optadvisor.targets.script.facts import Host
from optadvisor.targets.script.hooks import wrap
from optadvisor.trials import recipe
from optadvisor.trials.baseline import Squeeze
from optadvisor.trials.candidate import class_of
from optadvisor.trials.values import Settings

Step = Callable[..., Any]
Closure = Callable[[], Any] | None
KEY = "optadvisor"  # in the first group of a saved state, where loaders that know only torch's keys keep it


def weights_of(optimizer: Optimizer) -> list[torch.Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def on_each_optimizer(built: Callable[[Optimizer], None]) -> Callable[[], None]:
    def build(original: Callable[..., None], optimizer: Optimizer, *given: Any, **named: Any) -> None:
        original(optimizer, *given, **named)
        if not _building_ours:
            built(optimizer)

    return wrap(Optimizer, "__init__", build)


def replace_step(
    optimizer: Optimizer, step: Callable[[Step, Closure], Any], *, keeps_scaling: bool = False
) -> None:
    """On the instance alone. A global hook would run before the closure, and twice under some subclasses."""
    original = optimizer.step

    def replaced(_: Optimizer, *given: Any, **options: Any) -> Any:
        closure = options.pop("closure", None)
        if given and (given[0] is None or callable(given[0])):  # and not a number, which some take there
            closure, given = given[0], given[1:]
        return step(lambda *with_closure: original(*with_closure, *given, **options), closure)

    vars(replaced).update(getattr(original, "__dict__", {}))  # a scheduler's mark, if it has left one
    vars(replaced).pop("__wrapped__", None)
    vars(optimizer)["step"] = MethodType(replaced, optimizer)
    if not keeps_scaling:  # or a fused optimizer is handed scaled gradients, and the steps that overflowed
        vars(optimizer)["_step_supports_amp_scaling"] = False


def host_for(optimizer: Optimizer, ordinal: int, profile: Profile) -> Host | None:
    assert profile.script
    fitting = [host for host in profile.script.hosts if len(host.names) == len(weights_of(optimizer))]
    return min(fitting, key=lambda host: abs(host.ordinal - ordinal), default=None)


class StandIn(ABC):
    def __init__(self, optimizer: Optimizer, host: Host, settings: Settings, profile: Profile, steps: int):
        self.optimizer, self.host, self.settings = optimizer, host, settings
        self._profile, self._steps = profile, max(steps, 1)
        self.taken = 0

    @abstractmethod
    def step(self, original: Step, closure: Closure) -> Any: ...

    @abstractmethod
    def true_rate(self, place: int, held: float, step: int) -> float:
        """At that step, of the host's group that holds the rate `held`."""


class Rescaled(StandIn):
    """The script's own optimizer and schedule, at a multiple of its rate and decay."""

    _squeezed: tuple[object, Squeeze] | None = None

    @property
    def factor(self) -> float:
        assert self._profile.current
        return self.settings.lr / self._profile.current.lr if self._profile.current.lr else 1.0

    def step(self, original: Step, closure: Closure) -> Any:
        groups, current = self.optimizer.param_groups, self._profile.current
        assert current and self._profile.steps
        if not self._squeezed or self._squeezed[0] is not groups:  # loading a state replaces them
            own = current.model_copy(update={"curve": self.host.curve})
            self._squeezed = groups, Squeeze(groups, own, self.settings, self._steps, self._profile.steps)
        with self._squeezed[1].at(self.taken):
            self.taken += 1
            return original(closure) if closure else original()

    def true_rate(self, place: int, held: float, step: int) -> float:
        return held * self.factor


_building_ours: list[object] = []


class Replaced(StandIn):
    """A candidate, on its own schedule."""

    @cached_property
    def _options(self) -> list[dict[str, Any]]:
        return recipe.group_options(self.settings, self._profile)

    @cached_property
    def _built(self) -> tuple[Optimizer, WarmupSchedule]:
        """At the first step, once the parameters are on their device."""
        left = dict(zip(self.host.names, weights_of(self.optimizer), strict=True))
        groups = [
            options | {"params": [left.pop(name) for name in options["params"] if name in left]}
            for options in self._options
        ]
        # The script may thaw these later. Until then they have no gradient, and cost nothing.
        frozen = [
            weight for weight in left.values() if not weight.requires_grad and weight.is_floating_point()
        ]
        known, schedule = self._profile.candidate(self.settings.optimizer), self.settings.schedule
        groups.append({"params": frozen, **known.probe.other_groups})
        _building_ours.append(self)
        try:
            candidate = class_of(known)(
                [group for group in groups if group["params"]], **recipe.arguments(self.settings, self._steps)
            )
        finally:
            _building_ours.pop()
        getattr(candidate, "train", lambda: None)()
        if known.capabilities.averages_weights:
            average_for_evaluation(candidate)
        return candidate, WarmupSchedule(candidate, self._steps, schedule.warmup, schedule.shape)

    def step(self, original: Step, closure: Closure) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None  # Lightning computes its gradients there
        if self.taken and len(weights_of(self.optimizer)) != len(self.host.names):
            raise InputError(f"It adds parameters to its optimizer after {self.taken:,} steps. {ONE_STAGE}")
        candidate, schedule = self._built
        candidate.step()
        schedule.step()
        self.taken += 1
        vars(self.optimizer)["_opt_called"] = True  # or its scheduler warns that it was stepped first
        return loss

    def last_for(self, steps: int) -> None:
        self._steps = steps
        if "_built" in vars(self):  # from a checkpoint
            self._built[1].steps = steps

    @cached_property
    def _peaks(self) -> list[float]:
        rates = {name: each.get("lr", self.settings.lr) for each in self._options for name in each["params"]}
        names = iter(self.host.names)
        groups = self.optimizer.param_groups
        return [max((rates.get(next(names), 0.0) for _ in group["params"]), default=0.0) for group in groups]

    def true_rate(self, place: int, held: float, step: int) -> float:
        schedule = self.settings.schedule
        return self._peaks[place] * rate_factor(step, self._steps, schedule.warmup, schedule.shape)

    def state_dict(self, hosts: dict[str, Any]) -> dict[str, Any]:
        """The candidate's state, with the host's groups."""
        if "_built" not in vars(self):
            return hosts
        own, (first, *rest) = self._built[0].state_dict(), hosts["param_groups"]
        kept = {
            "optimizer": self.settings.optimizer,
            "steps": self.taken,
            "schedule": self._built[1].state_dict(),
        }
        return {
            "state": own["state"],
            "param_groups": [first | {KEY: kept | {"groups": own["param_groups"]}}, *rest],
        }

    def load_state_dict(self, saved: dict[str, Any]) -> dict[str, Any]:
        """Takes the candidate's part, and returns the host's."""
        first, *rest = saved["param_groups"]
        if (kept := first.get(KEY)) is None:
            return saved | {"state": {}}
        candidate, schedule = self._built
        candidate.load_state_dict({"state": saved["state"], "param_groups": kept["groups"]})
        schedule.load_state_dict(kept["schedule"] | {"steps": self._steps})
        self.taken = kept["steps"]
        return {"state": {}, "param_groups": [{name: first[name] for name in first if name != KEY}, *rest]}


ONE_STAGE = "Advice is for one set of parameters and one schedule, so give each stage a run of its own."


def changes_nothing(settings: Settings, profile: Profile) -> bool:
    own = profile.current and (profile.current.lr, profile.current.weight_decay)
    return settings.is_baseline and (settings.lr, settings.weight_decay) == own


def stand_in(optimizer: Optimizer, host: Host, settings: Settings, profile: Profile, steps: int) -> StandIn:
    return (Rescaled if settings.is_baseline else Replaced)(optimizer, host, settings, profile, steps)


def average_for_evaluation(candidate: Any) -> None:
    """The script does not know to call `eval()` and `train()`, so the use of the weights decides."""
    weights, alive = set(map(id, weights_of(candidate))), weakref.ref(candidate)
    is_averaged: bool | None = None  # a checkpoint may hold either

    def before_call(module: nn.Module, _: object) -> None:
        nonlocal is_averaged
        learns = torch.is_grad_enabled()
        changes = is_averaged is not False if learns else not (is_averaged or module.training)
        if changes and (optimizer := alive()) and not weights.isdisjoint(map(id, module.parameters())):
            is_averaged = not learns
            with torch.inference_mode(False):
                (optimizer.eval if is_averaged else optimizer.train)()

    weakref.finalize(candidate, nn.modules.module.register_module_forward_pre_hook(before_call).remove)
