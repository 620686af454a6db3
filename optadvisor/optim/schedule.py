"""The rate schedule of probes and exports. Exports embed this code, so that they need only torch."""

import math
import warnings

import torch


def rate_factor(step: int, steps: int, warmup: float, shape: str) -> float:
    """The share of the peak rate at `step`, counted from 0. Past the end it holds its last value."""
    step = min(step, steps - 1)
    warmup_steps = round(warmup * steps)
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    left = (steps - step) / (steps - warmup_steps)
    return {"linear": left, "cosine": math.sin(left * math.pi / 2) ** 2, "constant": 1.0}[shape]


class WarmupSchedule(torch.optim.lr_scheduler.LRScheduler):
    """A linear warm-up, then a decay to zero at `steps` or a constant rate. Step it once an update."""

    def __init__(self, optimizer: torch.optim.Optimizer, steps: int, warmup: float, shape: str) -> None:
        if steps < 1:
            raise ValueError(f"steps must be at least 1, not {steps}")
        self.steps, self.warmup, self.shape = steps, warmup, shape
        super().__init__(optimizer)

    def get_lr(self) -> list[float | torch.Tensor]:
        if self.last_epoch == self.steps + 1:
            message = f"The schedule was built for {self.steps} steps, and now holds its last rate."
            warnings.warn(f"{message} Pass the run's true length as `steps`.", stacklevel=2)
        factor = rate_factor(self.last_epoch, self.steps, self.warmup, self.shape)
        return [rate * factor for rate in self.base_lrs]
