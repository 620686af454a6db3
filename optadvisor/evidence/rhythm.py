"""Telling a rhythm in a curve from noise, by its spectrum."""

import numpy as np

from optadvisor.evidence.blocks import TINY, Floats, quantiles

MIN_CYCLES = 4
MIN_SHARE = 0.3  # of the wobble's power, in one band
MIN_SHARE_OF_ECHO = 0.7


def detrended(rows: Floats) -> Floats:
    """Less the best cubic: stiff enough to leave a few slow swings alone."""
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, rows.shape[1]), 3)
    rest: Floats = rows - (rows @ basis) @ np.linalg.inv(basis.T @ basis) @ basis.T
    return rest


def period(rest: Floats) -> Floats:
    """The period in points at which each detrended row swings, or 0 if it has no rhythm."""
    length = rest.shape[1]
    low, high = quantiles(rest, 0.03, 0.97)
    rest = np.clip(rest, low[:, None], high[:, None])
    rest = (rest - rest.mean(axis=1, keepdims=True)) / ((high - low)[:, None] + TINY)
    power = np.abs(np.fft.rfft(rest)) ** 2
    bins = power.shape[1]
    summed = np.cumsum(power, axis=1)

    centres = np.unique(np.geomspace(MIN_CYCLES, bins - 1, 80).round().astype(int))
    reach = np.maximum(centres // 8, 1)
    first, last = centres - reach, np.minimum(centres + reach, bins - 1)
    # What is more than four times slower than a band is the trend that it rides on.
    slowest = np.maximum(centres // 4, 1)
    in_band = summed[:, last] - summed[:, first - 1]
    around = summed[:, -1:] - summed[:, slowest - 1] + TINY
    by_chance = (last - first + 1) / (bins - slowest)
    share = (in_band / around - by_chance) / (1 - by_chance)

    # Drift and smoothed noise put their power in a few slow bins, so slow bands must show more.
    needed = np.minimum(MIN_SHARE + 1.1 / np.sqrt(centres), 0.88)
    best = (share - needed).argmax(axis=1)
    best_share = share[np.arange(len(rest)), best]

    # A fixed batch order repeats exactly, but its power is spread over many harmonics.
    repeats = np.fft.irfft(np.where(np.arange(bins) >= slowest[best, None], power, 0), length)
    echo = repeats[:, 2 : length // 2].max(axis=1) / (repeats[:, 0] + TINY)
    found = (best_share > needed[best]) & (best_share > MIN_SHARE_OF_ECHO * echo)

    band = (np.arange(bins) >= first[best, None]) & (np.arange(bins) <= last[best, None])
    return np.where(found, length / np.maximum((power * band).argmax(axis=1), 1), 0.0)
