"""Curves made small enough to store in a result and to draw."""

from collections.abc import Sequence

import numpy as np

POINTS = 120


def averaged_down(losses: Sequence[float]) -> tuple[tuple[float, float], ...]:
    """(step, mean loss) for even stretches of the curve, up to where it stops being finite."""
    values = np.asarray(losses, dtype=np.float64)
    if not len(values):
        return ()
    starts = np.unique(np.linspace(0, len(values), POINTS, endpoint=False).astype(int))
    ends = np.append(starts[1:], len(values))
    with np.errstate(all="ignore"):
        means = np.add.reduceat(values, starts) / (ends - starts)
    return tuple(
        (float(end), float(f"{mean:.6g}")) for end, mean in zip(ends, means, strict=True) if np.isfinite(mean)
    )
