"""The area under a training-loss curve (survey, section 4.1)."""

import numpy as np
from numpy.typing import ArrayLike


def auc(losses: ArrayLike, steps: ArrayLike | None = None) -> float:
    """The sum of the losses over all steps; not finite if a loss is not.

    With `steps` (increasing), the sum covers every step from the first logged to the last, and those that
    were not logged lie on the line between their neighbours.
    """
    values = np.asarray(losses, dtype=np.float64)
    weights = np.ones_like(values)
    if steps is not None:
        positions = np.asarray(steps, dtype=np.float64)
        if positions.shape != values.shape or (np.diff(positions) <= 0).any():
            raise ValueError("`steps` must hold one increasing number for each loss.")
        unlogged = np.diff(positions) - 1
        weights[:-1] += unlogged / 2
        weights[1:] += unlogged / 2
    with np.errstate(over="ignore", invalid="ignore"):
        return float((values * weights).sum())
