"""What all the optimizers share: a rule for one tensor becomes a `torch.optim.Optimizer`."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from optadvisor.optim.bundles import SHARED_NUMBERS, State
from optadvisor.optim.settings import EXECUTION, Group, Settings, check_options, shaped
from optadvisor.optim.stepper import Replayable, Stepper, Updates

Betas = tuple[float, float]

# What FSDP's first version and DeepSpeed's ZeRO-3 leave on a parameter that they slice.
SLICED_MARKS = ("_fsdp_flattened", "_is_flat_param", "ds_id")


class RuleOptimizer(Replayable, torch.optim.Optimizer):
    """A subclass names its settings in `__init__` and gives `update`, which lanes call too."""

    elementwise: ClassVar[bool] = True
    matrices_only: ClassVar[bool] = False  # it treats vectors and complex tensors elementwise
    takes_complex: ClassVar[bool] = True  # as pairs of real numbers, as in torch
    _had_matrices = False

    def __init__(self, params: ParamsT, arguments: Mapping[str, Any]) -> None:
        super().__init__(params, {name: arguments[name] for name in self.default_settings() | EXECUTION})
        self._stepper = Stepper(type(self), self.param_groups, self.state, lanes=0)

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        """Move the weights `w` in place, leaving `g` as it is. `state["step"]` counts from 1.

        Where `h.elementwise`, each tensor may be a list of them, which has no shape and no reductions.
        """
        raise NotImplementedError

    @classmethod
    def update_all(cls, updates: Updates, groups: list[Group]) -> None:
        """One step of the whole model. Rules that look across tensors replace this."""
        for update in updates:
            with update as arguments:
                cls.update(*arguments)

    @classmethod
    def after_step(cls, groups: list[Group], states: Mapping[Tensor, State], lanes: int) -> None:
        """A place for work on parameters that may have had no gradient."""

    @classmethod
    def show_average(
        cls, groups: list[Group], states: Mapping[Tensor, State], lanes: int, shown: bool
    ) -> None:
        """Put the weights to score, or those to train, in the model. For most rules they are the same."""

    @classmethod
    def phase_of(cls, group: Group, state: State, run_step: int) -> int | None:
        """Which code a parameter will run at this coming step, or None for code that cannot be replayed."""
        return 0

    @classmethod
    def has_phases(cls, group: Group) -> bool:
        return False

    @classmethod
    def check(cls, group: Group) -> None:
        """Raise ValueError for settings that this rule in particular cannot honour."""

    @staticmethod
    def fits(value: object, default: tuple[Any, ...]) -> bool:
        """Whether a setting has the form of its default, which is a tuple."""
        return isinstance(value, tuple) and len(value) == len(default)

    @classmethod
    def is_elementwise(cls, group_options: Group) -> bool:
        """Whether the group's update treats each element alone, so that it may be one flat tensor."""
        return cls.elementwise

    @classmethod
    def skips(cls, w: Tensor, lanes: int) -> bool:
        """Whether this tensor is treated elementwise although its group is not."""
        return cls.matrices_only and (w.ndim - lanes < 2 or w.is_complex() or not w.numel())

    @classmethod
    @cache
    def default_settings(cls) -> Group:
        arguments = inspect.signature(cls).parameters.values()
        return {each.name: each.default for each in arguments if each.name not in ("params", *EXECUTION)}

    @classmethod
    def complete(cls, group: Group, defaults: Group) -> None:
        """Fill in and check a new group."""
        if group.get("capturable", defaults["capturable"]) != defaults["capturable"]:
            raise ValueError(f"{cls.__name__}'s capturable is for the whole optimizer, not for one group.")
        for name, default in defaults.items():
            value = group.get(name, default)
            group[name] = tuple(value) if isinstance(value, list) else value
        check_options(cls.__name__, group, defaults)
        for name, default in cls.default_settings().items():
            if isinstance(default, tuple) and not cls.fits(group[name], default):
                raise ValueError(f"{cls.__name__}'s {name} must be {len(default)} numbers.")
        cls.check(group)
        rate = group["lr"]
        group["base_lr"] = rate.clone() if isinstance(rate, Tensor) else rate

    @classmethod
    def settings_for(cls, group: Group, w: Tensor, lanes: int) -> Settings:
        names = (*cls.default_settings(), "base_lr")
        if not lanes:
            return Settings(**{name: group[name] for name in names})
        axes, dtype = w.ndim + w.is_complex(), w.dtype.to_real()
        return Settings(**{name: shaped(group[name], axes, dtype, w.device) for name in names})

    def add_param_group(self, param_group: Group) -> None:
        self.complete(param_group, self.defaults)
        super().add_param_group(param_group)
        params = self.param_groups.pop()["params"]
        if not self.takes_complex and any(w.is_complex() for w in params):
            raise ValueError(f"{type(self).__name__} does not take complex parameters.")
        if not self.is_elementwise(param_group):
            if any(getattr(w, mark, False) is not False for w in params for mark in SLICED_MARKS):
                raise self._cannot_be_sliced()
            self._had_matrices |= any(w.ndim > 1 for w in params)
        self.param_groups.append(param_group)

    def _cannot_be_sliced(self) -> ValueError:
        return ValueError(
            f"{type(self).__name__} needs whole tensors, and this model's are cut into flat slices, as by "
            "FullyShardedDataParallel or ZeRO. Shard it with torch.distributed.fsdp.fully_shard instead, or "
            "take AdamW, which can be sharded in any way: `optadvisor export --optimizer adamw`."
        )

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure is not None else None
        params = [w for group in self.param_groups for w in group["params"]]
        if self._had_matrices and not any(w.ndim > 1 for w in params):
            raise self._cannot_be_sliced()
        if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            self._check_capture()
        # Wrappers such as accelerate's may have put new containers in their place.
        self._stepper.groups, self._stepper.states = self.param_groups, self.state
        with torch.no_grad():
            self._stepper.step(w.grad for w in params)
        return loss

    def _check_capture(self) -> None:
        name, asked = type(self).__name__, self._stepper.was_asked_phase
        if not asked and any(map(self.has_phases, self.param_groups)):
            raise RuntimeError(f"{name}'s steps are not all alike. Replay one only in its own `phase()`.")
        if self._stepper.phase() is None:
            raise RuntimeError(
                f"This step of {name} cannot be captured. Build it with capturable=True, and take eager "
                "steps while its `phase()` is None."
            )

    def state_dict(self) -> dict[str, Any]:
        """Counts are plain numbers, so it loads whatever `foreach` and `capturable` are."""
        self._stepper.read_clock()
        saved = super().state_dict()
        saved["state"] = {
            index: {
                name: value.item() if name in SHARED_NUMBERS and isinstance(value, Tensor) else value
                for name, value in state.items()
            }
            for index, state in saved["state"].items()
        }
        return saved

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.defaults = self.default_settings() | EXECUTION | self.defaults
        for group in self.param_groups:  # one saved by an earlier version lacks the newer options
            group.update(self.defaults | group, capturable=self.defaults["capturable"])
        self._stepper = Stepper(type(self), self.param_groups, self.state, lanes=0)
