"""Removing the noise that runs share because they saw the same batches."""

import numpy as np

from optadvisor.evidence.blocks import TINY, Floats, median, turning_share, wobble

MIN_CORRELATION = 0.3


def without_shared_noise(curve: Floats, peers: list[Floats]) -> Floats:
    """The curve less the part of its wobble that the typical peer has too."""
    length = len(curve)
    usable = [peer[:length] for peer in peers if len(peer) >= length and np.isfinite(peer[:length]).all()]
    if not usable:
        return curve
    rows = np.stack([curve, *usable])
    # A smooth curve has no batch noise to remove, or to tell of.
    noisy = turning_share(rows) > 0.3
    if not noisy[0] or noisy.sum() < 2:
        return curve
    distance, size = wobble(rows[noisy], max(length // 12, 5))
    standard = distance / size
    shared = median(standard[1:].T)
    # Fitted on changes from step to step, as a trend that all runs follow is not noise.
    own_change, shared_change = np.diff(np.clip([standard[0], shared], -4, 4))
    together, shared_power = own_change @ shared_change, shared_change @ shared_change + TINY
    if together <= MIN_CORRELATION * np.sqrt(shared_power * (own_change @ own_change)):
        return curve
    cleaned: Floats = curve - together / shared_power * shared * size[0]
    return cleaned
