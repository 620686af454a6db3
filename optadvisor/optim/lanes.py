"""Many independent runs of one optimizer at once, along a leading axis of every tensor."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from optadvisor.optim.base import RuleOptimizer
from optadvisor.optim.bundles import State
from optadvisor.optim.settings import EXECUTION, Group
from optadvisor.optim.stepper import Replayable, Stepper


class LaneOptimizer(Replayable):
    """Runs the rule of `cls`. Each numeric setting is a float, or a 1-D tensor with a value per lane.

    Give it the peak `lr`, as one gives a torch optimizer: some rules read a schedule relative to that.
    It is no `torch.optim.Optimizer`, because building one takes seconds of imports.
    """

    def __init__(self, cls: type[RuleOptimizer], groups: Iterable[Group], **hyperparameters: Any) -> None:
        defaults = cls.default_settings() | EXECUTION
        if unknown := hyperparameters.keys() - defaults.keys():
            raise TypeError(f"{cls.__name__} has no option {', '.join(sorted(unknown))}.")
        self.rule = cls
        self.param_groups: list[Group] = [{**group, "params": list(group["params"])} for group in groups]
        self.state: defaultdict[Tensor, State] = defaultdict(dict)
        for group in self.param_groups:
            cls.complete(group, defaults | hyperparameters)
        self._stepper = Stepper(cls, self.param_groups, self.state, lanes=1)
        self._count = sum(len(group["params"]) for group in self.param_groups)

    def step(self, grads: Sequence[Tensor | None]) -> None:
        """Update in place, given a gradient (None if unused) for each parameter in the groups' order."""
        if len(grads) != self._count:
            raise ValueError(f"There are {self._count} parameters but {len(grads)} gradients.")
        with torch.no_grad():
            self._stepper.step(grads)

    def eval(self) -> None:
        self.rule.show_average(self.param_groups, self.state, lanes=1, shown=True)

    def train(self) -> None:
        self.rule.show_average(self.param_groups, self.state, lanes=1, shown=False)
