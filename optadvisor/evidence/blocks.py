"""Robust summaries of curves of one length, a curve to a row."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
TINY = 1e-150


def quantiles(values: Floats, *shares: float) -> list[Floats]:
    """Along the last axis. One sort is several times faster than `np.quantile` on many short rows."""
    ordered = np.sort(values, axis=-1)
    places = [share * (values.shape[-1] - 1) for share in shares]
    return [
        ordered[..., int(place)] * (1 - place % 1) + ordered[..., int(np.ceil(place))] * (place % 1)
        for place in places
    ]


def median(values: Floats) -> Floats:
    return quantiles(values, 0.5)[0]


def in_blocks(rows: Floats, width: int) -> Floats:
    """Shape (rows, blocks, width). Points left over are dropped from the start."""
    return rows[:, rows.shape[1] % width :].reshape(len(rows), -1, width)


def between_blocks(levels: Floats, length: int, width: int) -> Floats:
    """One value a block, joined by straight lines into one value a point."""
    last = levels.shape[1] - 1
    place = np.clip((np.arange(length) - length % width - (width - 1) / 2) / width, 0, last)
    left = place.astype(int)
    joined: Floats = levels[:, left] * (1 - place % 1) + levels[:, np.minimum(left + 1, last)] * (place % 1)
    return joined


def wobble(rows: Floats, width: int) -> tuple[Floats, Floats]:
    """Each point's distance from the local median, and the local size of such distances."""
    length = rows.shape[1]
    distance = rows - between_blocks(median(in_blocks(rows, width)), length, width)
    (size,) = quantiles(in_blocks(np.abs(distance), width), 0.7)
    return distance, between_blocks(size, length, width) + TINY


def turning_share(rows: Floats) -> Floats:
    """How often a curve changes direction: 2/3 for independent noise, 1/2 once smoothed, 0 if monotone."""
    direction = np.sign(np.diff(rows))
    share: Floats = (direction[:, 1:] * direction[:, :-1] < 0).mean(axis=1)
    return share
