"""Many descents of Rosenbrock's valley, (1 − x)² + b (y − x²)², at once: every set-up from every start."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from optadvisor.evidence.blocks import Floats
from optadvisor.optim.base import RuleOptimizer
from optadvisor.optim.lanes import LaneOptimizer


class Descents:
    """A set-up is one element of `b` and of each setting that is an array. Results are (set-ups, starts)."""

    def __init__(
        self,
        rule: type[RuleOptimizer],
        settings: Mapping[str, Any],
        b: Floats,
        starts: Floats,
        shape: tuple[int, ...],
        like: Tensor,
    ) -> None:
        # All the x lie together, then all the y, so that every operation runs along memory.
        self.points = like.new_tensor(starts.T)[:, None].repeat(1, len(b), 1)
        gradients = torch.empty_like(self.points)
        (self._x, self._y), (self._along_x, self._along_y) = self.points, gradients
        self._twice_b = like.new_tensor(2 * b)[:, None].repeat(1, len(starts))
        self._minus_two = torch.full_like(self._x, -2)
        self._off_floor = torch.empty_like(self._x)

        # Where elements do not interact, a set-up's starts share a lane, and its settings are worked on once.
        shared = rule.is_elementwise(rule.default_settings() | dict(settings))

        def as_lanes(pairs: Tensor) -> Tensor:
            return pairs.transpose(0, 1) if shared else pairs.flatten(1).T.unflatten(1, shape)

        def per_lane(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                return like.new_tensor(value).repeat_interleave(1 if shared else len(starts))
            return tuple(map(per_lane, value)) if isinstance(value, tuple) else value

        arguments = {name: per_lane(value) for name, value in settings.items()}
        self._optimizer = LaneOptimizer(rule, [{"params": [as_lanes(self.points)]}], **arguments)
        self._gradients = [as_lanes(gradients)]

    def step(self, losses: Tensor) -> None:
        """Add the present losses to `losses`, then move."""
        x, along_x, along_y, off_floor = self._x, self._along_x, self._along_y, self._off_floor
        torch.addcmul(self._y, x, x, value=-1, out=off_floor)
        torch.mul(off_floor, self._twice_b, out=along_y)
        torch.add(self._minus_two, x, alpha=2, out=along_x)
        losses.addcmul_(along_x, along_x, value=0.25).addcmul_(off_floor, along_y, value=0.5)
        along_x.addcmul_(x, along_y, value=-2)
        self._optimizer.step(self._gradients)

    def areas(self, steps: int) -> Floats:
        total = torch.zeros_like(self._x)
        for _ in range(steps):
            self.step(total)
        return total.cpu().double().numpy()

    def record(self, steps: int, paths: int) -> tuple[Floats, Floats]:
        """Losses as (set-ups, starts, steps), and the first starts' paths as (set-ups, paths, steps, 2)."""
        losses = self._x.new_zeros(steps, *self._x.shape)
        watched = self.points[:, :, :paths]
        visited = watched.new_empty(steps, *watched.shape)
        for row, places in zip(losses, visited, strict=True):
            places.copy_(watched)
            self.step(row)
        return losses.permute(1, 2, 0).cpu().numpy(), visited.permute(2, 3, 0, 1).cpu().numpy()
