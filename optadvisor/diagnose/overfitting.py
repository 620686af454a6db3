"""Whether a held-out loss has turned upwards while the training loss goes on falling."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from optadvisor.diagnose.curve import Curve
from optadvisor.evidence.blocks import median
from optadvisor.record import Record

LEAST_RISE = 0.02  # as a share of the lowest held-out loss
_FEW = 6  # points, below which their noise cannot be measured
_LEAST_RISE_OF_FEW = 0.05


class Overfitting(Record):
    column: str
    step: int  # of the lowest held-out loss, on the run's axis
    since: str  # the same in words: "epoch 12"
    lowest: float
    last: float


def overfitting(curve: Curve) -> Overfitting | None:
    if curve.held_out is None:
        return None
    finite = np.isfinite(curve.held_out.values)
    steps, values = curve.held_out.steps[finite], curve.held_out.values[finite]
    if len(values) < 2:
        return None
    # The lowest of many noisy values is lucky, and the last may be unlucky, so levels are compared.
    width = 1 if len(values) < 10 else min(max(len(values) // 20, 1), 25) * 2 + 1
    levels = median(sliding_window_view(values, width))
    turn = len(levels) - 1 - int(levels[::-1].argmin())
    if len(values) < _FEW:
        chance = _LEAST_RISE_OF_FEW * abs(levels[turn])
    else:
        noise = np.median(np.abs(np.diff(values[max(min(turn, len(values) - _FEW), 0) :], 2))) / 1.65
        chance = max(5 * noise / width**0.5, LEAST_RISE * abs(levels[turn]))
    if min(levels[-1], values[-1]) - levels[turn] <= chance:
        return None

    lowest = turn + width - 1 - int(values[turn : turn + width][::-1].argmin())
    point, span = curve.point_at(steps[lowest]), max(len(curve.losses) // 20, 1)
    then, now = curve.losses[max(point - span + 1, 0) : point + span], curve.losses[-span:]
    if not np.mean(now) < np.mean(then) + 2 * np.std(now) / span**0.5:
        return None  # both rise, which is another fault
    return Overfitting(
        column=curve.held_out.column,
        step=int(steps[lowest]),
        since=curve.place(steps[lowest]),
        lowest=values[lowest],
        last=values[-1],
    )
