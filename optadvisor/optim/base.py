"""What all the optimizers share: a rule for one tensor becomes a `torch.optim.Optimizer`."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from optadvisor.optim.arithmetic import as_real
from optadvisor.optim.settings import Group, Settings, check_options, shaped

State = dict[str, Any]
Update = tuple[Tensor, Tensor, State, Settings]
Betas = tuple[float, float]


class RuleOptimizer(torch.optim.Optimizer):
    """A subclass names its settings in `__init__` and gives `update`, which lanes call too."""

    elementwise: ClassVar[bool] = True
    takes_complex: ClassVar[bool] = True  # as pairs of real numbers, as in torch

    def __init__(self, params: ParamsT, arguments: Mapping[str, Any]) -> None:
        super().__init__(params, {name: arguments[name] for name in self.default_settings()})

    @classmethod
    def update(cls, w: Tensor, g: Tensor, state: State, h: Settings) -> None:
        """Move the weights `w` in place, leaving `g` as it is. `state["step"]` counts from 1."""
        raise NotImplementedError

    @classmethod
    def update_all(cls, updates: Iterable[Update], groups: list[Group]) -> None:
        """One step of the whole model. Rules that look across tensors replace this."""
        for update in updates:
            cls.update(*update)

    @classmethod
    def after_step(cls, groups: list[Group], states: Mapping[Tensor, State], lanes: int) -> None:
        """A place for work on parameters that may have had no gradient."""

    @classmethod
    def show_average(
        cls, groups: list[Group], states: Mapping[Tensor, State], lanes: int, shown: bool
    ) -> None:
        """Put the weights to score, or those to train, in the model. For most rules they are the same."""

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
    @cache
    def default_settings(cls) -> Group:
        arguments = inspect.signature(cls).parameters
        return {name: argument.default for name, argument in arguments.items() if name != "params"}

    @classmethod
    def complete(cls, group: Group, defaults: Group) -> None:
        """Fill in and check a new group."""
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
    def settings_for(cls, group: Group, w: Tensor, lanes: int, run_step: int) -> Settings:
        names = (*cls.default_settings(), "base_lr")
        values = {name: shaped(group[name], as_real(w)) if lanes else group[name] for name in names}
        return Settings(**values, lanes=lanes, run_step=run_step, is_complex=w.is_complex())

    @classmethod
    def advance(
        cls, groups: list[Group], grads: Iterable[Tensor | None], states: Mapping[Tensor, State], lanes: int
    ) -> None:
        """One step, given a gradient or None for each parameter in the groups' order."""
        # Kept in a group so that `state_dict` saves it.
        run_step = groups[0]["run_step"] = groups[0].get("run_step", 0) + 1

        def updates(remaining: Iterator[Tensor | None]) -> Iterator[Update]:
            for group in groups:
                settings: dict[object, Settings] = {}
                for w, g in zip(group["params"], remaining, strict=False):
                    if g is None:
                        continue
                    kind = (w.ndim, w.dtype, w.device) if lanes else (w.dtype, w.device)
                    if kind not in settings:
                        settings[kind] = cls.settings_for(group, w, lanes, run_step)
                    state = states[w]
                    state["step"] = state.get("step", 0) + 1
                    yield as_real(w), as_real(g.to_dense() if g.is_sparse else g), state, settings[kind]

        cls.update_all(updates(iter(grads)), groups)
        cls.after_step(groups, states, lanes)

    def add_param_group(self, param_group: Group) -> None:
        self.complete(param_group, self.defaults)
        super().add_param_group(param_group)
        if not self.takes_complex and any(w.is_complex() for w in param_group["params"]):
            self.param_groups.pop()
            raise ValueError(f"{type(self).__name__} does not take complex parameters.")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:  # one saved by an earlier version lacks the newer options
            group.update(self.defaults | group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure is not None else None
        with torch.no_grad():
            grads = (w.grad for group in self.param_groups for w in group["params"])
            self.advance(self.param_groups, grads, self.state, lanes=0)
        return loss
