"""Rises and swings that the schedule, the data or the logging account for. They are not instability."""

import numpy as np

from optadvisor.diagnose.curve import Curve, Track
from optadvisor.diagnose.order import Rows
from optadvisor.evidence import rhythm
from optadvisor.evidence.behavior import MIN_POINTS
from optadvisor.evidence.blocks import TINY, Floats, wobble
from optadvisor.evidence.jumps import Jump
from optadvisor.evidence.traits import Traits
from optadvisor.wording import rate

RATE_RISE = 1.5  # the factor from which a rise of the rate is a change of schedule
_NEGLIGIBLE_SWING = 0.005
_WANDER = 6.5  # median distances from the trend: 4.4 standard deviations
_MOST_LOST = 0.5  # a rate that undoes more of the fall than this, for good, was too high


def out_of_running_means(curve: Curve) -> tuple[Rows, Floats] | None:
    """Many programs log the epoch's mean so far, which jumps as each epoch starts.

    If this is one, gives the means of stretches of each epoch, and their last points.
    """
    epochs = np.split(np.arange(len(curve.losses)), curve.epoch_starts)
    long = [curve.losses[points] for points in epochs[1:][:200] if len(points) >= 8]
    if 2 * len(long) < len(epochs[:200]):
        return None
    moves = [np.array_split(np.abs(np.diff(losses, 2)), 3) for losses in long]
    if np.mean([early.mean() > 4 * late.mean() for early, _, late in moves]) < 0.6:
        return None
    stretches = -(-2 * MIN_POINTS // len(epochs))
    ends, means = [], []
    for points in epochs:
        share = max(round(stretches * len(points) / len(long[0])), 1)
        counts = np.unique(np.ceil(np.linspace(0, len(points), share + 1)[1:])).astype(int)
        ends.append(points[counts - 1])
        means.append(np.diff(counts * curve.losses[ends[-1]], prepend=0) / np.diff(counts, prepend=0))
    return np.concatenate(ends), np.concatenate(means)


def excuse(curve: Curve, jump: Jump, point: int, reach: int) -> str | None:
    """The change that a jump follows. `point` and `reach` place it on the curve."""
    if not jump.holds:
        return None
    for change in curve.changes:
        if abs(change.point - point) <= reach:
            return change.what
    if jump.lost >= 1 or (jump.lost > _MOST_LOST and not jump.recovers):
        return None
    if curve.rate is not None and (rise := rate_rise(curve, curve.rate, point, reach)):
        return rise
    starts = curve.epoch_starts
    # Among short epochs, any jump is near the start of one.
    if 0 < 10 * len(starts) < len(curve.losses) and np.abs(starts - point).min() <= max(reach // 4, 1):
        return "an epoch begins" if jump.lost < _MOST_LOST / 2 else None
    return None


def rate_rise(curve: Curve, rates: Track, point: int, reach: int) -> str | None:
    """If the rate goes up abruptly at about this point, says so."""
    near = rates.between(*curve.steps[np.clip([point - 2 * reach, point + reach], 0, len(curve.steps) - 1)])
    lowest = np.minimum.accumulate(near)
    if not len(near) or not (near > RATE_RISE * lowest).any() or near[0] == rates.values[0] < rates.values[1]:
        return None
    top = int((near - lowest).argmax())
    return f"the rate rises from {rate(lowest[top])} to {rate(near[top])}"


def negligible_swing(losses: Floats) -> float | None:
    """The size of the swings, if they are a speck on the fall that comes after the first plunge."""
    traits = Traits([losses])
    size = float(traits.swings.size[0])
    return size if size < _NEGLIGIBLE_SWING * (traits.levels[0, 1] - traits.end[0]) else None


def only_wanders(losses: Floats) -> bool:
    """Whether its highest bump is one of many like it. Smoothing turns noise into such bumps."""
    if np.corrcoef(np.diff(losses)[1:], np.diff(losses)[:-1])[0, 1] < -0.3:
        return False  # independent noise gives -0.5
    distance = wobble(losses[None, len(losses) // 10 :], max(len(losses) // 8, 2))[0][0]
    return bool(distance.max() < _WANDER * np.median(np.abs(distance)))


def follows_the_rate(curve: Curve, points: Rows, losses: Floats) -> bool:
    """Whether the loss rises and falls with a cyclic schedule."""
    if curve.rate is None or len(losses) < MIN_POINTS:
        return False
    rates = np.interp(curve.steps[points], curve.rate.steps, curve.rate.values)
    high = rates > (rates.min() + rates.max()) / 2
    settled = len(losses) // 5
    if (high[1:] != high[:-1]).sum() < 3 or losses[settled:].max() > losses[0]:
        return False
    rest = rhythm.detrended(np.stack([rates[settled:], losses[settled:]]))
    return bool(rest[0] @ rest[1] > 0.65 * np.linalg.norm(rest, axis=1).prod())


def without_epoch_pattern(curve: Curve) -> Floats | None:
    """The losses less what every epoch has in common, if their swings are as long as an epoch."""
    starts = curve.epoch_starts
    if len(starts) < 3 or (length := int(np.median(np.diff(starts)))) < 2:
        return None
    if 0 < Traits([curve.losses]).swings.period[0] < 0.6 * length:
        return None
    epochs = np.split(curve.losses, starts)
    whole = np.array([losses[:length] for losses in epochs if len(losses) >= length])
    centred = whole - whole.mean(axis=1, keepdims=True)
    pattern = np.median(centred / (centred.std(axis=1, keepdims=True) + TINY), axis=0)
    usual = np.median(centred @ pattern) / (pattern @ pattern + TINY)
    if pattern.std() < 0.7:
        return None
    for number, losses in enumerate(epochs):
        shape = np.resize(pattern, len(losses))
        size = (losses - losses.mean()) @ shape / (shape @ shape + TINY) if len(losses) >= length else usual
        epochs[number] = losses - np.clip(size, 0, 4 * abs(usual)) * shape
    return np.concatenate(epochs)
