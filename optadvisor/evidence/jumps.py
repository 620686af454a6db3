"""Sudden rises in the level of a curve, which last for longer than a spike does."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from optadvisor.evidence.blocks import Floats, in_blocks, median

LEAST_SHARE = 0.04  # of the fall so far
_MOST_POINTS = 2000  # longer curves are judged by the medians of blocks
_MAD_TO_DEVIATION = 1.48


@dataclass(frozen=True)
class Jump:
    point: int  # the first at the new level
    reach: int  # how many points to either side it may really be
    before: float
    after: float
    lost: float  # as a share of the fall so far
    holds: bool  # most of it is still there a while later
    recovers: bool
    is_final: bool  # it does not recover, though it has had the time


def jumps(losses: Floats) -> list[Jump]:
    """Of a finite curve, in order."""
    block = -(-len(losses) // _MOST_POINTS)
    values = median(in_blocks(losses[None], block))[0]
    width = int(np.clip(len(values) // 40, 3, 25))
    if len(values) < 3 * width:
        return []
    windows = sliding_window_view(values, width)
    levels, means = median(windows), windows.mean(axis=1)
    rises = levels[width:] - levels[:-width]  # across the point `width` places on
    drift = np.diff(rises[::width]) if len(rises) > 8 * width else np.zeros(1)
    wander = _MAD_TO_DEVIATION * np.median(np.abs(drift)) / 2**0.5
    fall = max(losses[0], levels[0]) - np.minimum.accumulate(levels)[:-width]

    found: list[Jump] = []
    slowest_recovery, done = 0, 0
    for first in np.flatnonzero((rises > np.maximum(LEAST_SHARE * fall, 6 * wander)) & (fall > 0)).tolist():
        if first < done:
            continue
        near = np.arange(first, min(first + width, len(rises)))
        start = int(near[(means[near + width] - means[near]).argmax()])
        point, done = start + width, start + width
        before, after = levels[start], levels[point]
        lead = values[max(point - 4 * max(width, 5), 0) : point]
        noise = _MAD_TO_DEVIATION * np.median(np.abs(np.diff(lead, 2))) / 6**0.5
        # Few points measure their noise badly.
        if len(lead) < 5 or after - before <= max((3 + 120 / len(values)) * noise, LEAST_SHARE * fall[start]):
            continue
        back = np.flatnonzero(levels[point:] < before + (after - before) / 4)
        slowest_recovery = max(slowest_recovery, int(back[0]) + width if len(back) else 0)
        left = len(values) - point
        found.append(
            Jump(
                point=point * block + len(losses) % block,
                reach=(width // 2 + 1) * block,
                before=float(before),
                after=float(after),
                lost=float((after - before) / fall[start]),
                holds=bool(levels[min(point + width, len(levels) - 1)] - before > (after - before) / 3),
                recovers=bool(len(back)),
                is_final=not len(back) and left > max(slowest_recovery, len(values) / 12, width),
            )
        )
    return found
