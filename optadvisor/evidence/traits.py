"""What single curves do: fall, swing, spike or blow up. Every test compares differences of losses with
other differences, so that neither the scale nor the zero of the loss matters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from optadvisor.evidence import rhythm
from optadvisor.evidence.blocks import TINY, Flags, Floats, in_blocks, median, quantiles, turning_share

NUMERICAL_ZERO = 1e-11  # as a share of the curve's range
TRANSIENT = 0.25  # the leading share of a curve in which swings are the ordinary start of a run


@dataclass(frozen=True)
class Swings:
    found: Flags
    size: Floats
    period: Floats  # 0 if irregular


@dataclass(frozen=True)
class Spikes:
    count: Floats
    height: Floats
    summit: NDArray[np.intp]  # the highest one's point


class Traits:
    """The measurements of finite curves of one length, a curve to a row."""

    def __init__(self, curves: list[Floats], high_rate_share: float = 1.0, noiseless: bool = False) -> None:
        self.rows = rows = np.stack(curves)
        self.high_rate_share, self.noiseless = high_rate_share, noiseless
        self.length = rows.shape[1]
        self.floor = rows.min(axis=1)
        early_range = rows[:, : max(self.length // 50, 3)].max(axis=1) - self.floor
        self.zero = np.maximum(NUMERICAL_ZERO * early_range, 1e-14 * np.abs(self.floor)) + TINY
        # Heights above the lowest loss, with jitter at numerical zero flattened.
        self.heights = np.maximum(rows - self.floor[:, None], self.zero[:, None])
        self.width = max(self.length // 60, min(self.length // 7, 8), 2)
        self.blocks = in_blocks(self.heights, self.width)
        self.levels, self.tops = quantiles(self.blocks, 0.5, 1.0)
        self.final_loss = median(rows[:, -max(self.length // 10, 3) :])
        self.end = np.maximum(self.final_loss - self.floor, self.zero)

    @cached_property
    def noise(self) -> Floats:
        """The standard deviation of the wobble after the transient, if it were normal."""
        (size,) = quantiles(np.abs(np.diff(self.heights[:, int(self.length * TRANSIENT) :], 2)), 0.65)
        return size / 2.3

    @cached_property
    def start(self) -> Floats:
        """The level at the start: the first loss if it stands clear of the noise, else the first few."""
        first, typical = self.heights[:, 0], median(self.heights[:, : self.width])
        return np.where(np.abs(first - typical) > 4 * self.noise, first, typical)

    @cached_property
    def first_loss(self) -> Floats:
        return np.asarray(self.start + self.floor)

    @cached_property
    def fall(self) -> Floats:
        return np.asarray(self.start - self.end)

    @cached_property
    def learned(self) -> Flags:
        """Whether some opening stretch lies above the second half by more than chance."""
        late = self.heights[:, self.length // 2 :]
        clear = self.heights[:, :2].min(axis=1) - self.end > 1.5 * (late.max(axis=1) - self.end) + self.zero
        clear |= self.heights[:, 0] - self.end > 3 * (late.max(axis=1) - self.end) + self.zero
        (cap,) = quantiles(self.heights, 0.98)
        capped = np.minimum(self.heights, cap[:, None])
        rest = rhythm.detrended(capped[:, self.length // 4 :])
        # Neighbours that move together, as in a smoothed log, count as fewer points.
        width = max(self.length // 40, 3)
        spread = np.maximum(rest.std(axis=1), in_blocks(rest, width).mean(axis=2).std(axis=1) * width**0.5)
        closing = self.length // 3
        end = capped[:, -closing:].mean(axis=1)
        for opening in {max(self.length // part, 3) for part in (3, 10, 30, 100)}:
            chance = (4 + 40 / self.length) * spread * (1 / opening + 1 / closing) ** 0.5
            clear |= capped[:, :opening].mean(axis=1) - end > chance + self.zero
        return np.asarray(clear)

    @cached_property
    def blew_up(self) -> Flags:
        """Ended clearly above its start, or lost much of its progress for good."""
        (low_end,) = quantiles(self.heights[:, -max(self.length // 10, 3) :], 0.2)
        low, high = quantiles(self.heights[:, : max(self.length // 10, 5)], 0.2, 0.8)
        opening_noise = median(np.abs(np.diff(self.heights[:, : max(self.length // 10, 8)])))
        best = self.levels.min(axis=1)
        rose = low_end > np.maximum(self.start, high) + np.maximum(2 * opening_noise, high - low) + self.zero
        progress = self.start - best
        recovering = self.levels[:, -1] - best < 0.8 * (self.tops[:, -3:].max(axis=1) - best) - 3 * self.noise
        relapsed = (low_end - best > np.where(recovering, 0.8, 0.35) * progress) & (
            low_end - best > 6 * np.maximum(opening_noise, self.zero)
        )
        runaway = self.heights[:, -2:].min(axis=1) > 10 * self.heights[:, : self.length * 3 // 4].max(axis=1)
        # An explosion in the first steps, and then a fall that never gets back to the untrained loss.
        lowest, lower, higher = quantiles(self.heights[:, self.length // 2 :], 0.01, 0.2, 0.95)
        exploded = self.heights[:, : self.length // 10].max(axis=1) > 5 * higher
        stranded = self.learned & (self.heights[:, 0] < np.where(exploded, lower, lowest))
        blew_up: Flags = rose | relapsed | runaway | stranded
        return blew_up

    @cached_property
    def swings(self) -> Swings:
        """Swings that go on after the transient, neither dying away nor coming in bursts."""
        stop = min(max(round(self.length * self.high_rate_share), 16), self.length)
        window = self.heights[:, int(stop * TRANSIENT) : stop]
        rest = rhythm.detrended(window)
        period = rhythm.period(rest)

        thirds = in_blocks(window, window.shape[1] // 3)
        # How far the loss climbs back from its lowest so far: zero for any monotone curve.
        (low,) = quantiles(thirds, 0.05)
        (climb,) = quantiles(thirds - np.minimum.accumulate(thirds, axis=2), 0.9)
        size = median(climb)
        lasting = (climb[:, 2] > 0.12 * climb[:, 0]) & (size > 10 * self.zero)
        matters = size > 0.1 * (low[:, 0] - low[:, 2])

        rising = (np.diff(window) > 0).mean(axis=1)
        turning = turning_share(window)
        smooth = (turning < 0.33) & (turning * window.shape[1] > 7)
        not_noise = (period > 0) | smooth | self.noiseless
        bottom, middle, top = quantiles(window, 0.05, 0.5, 0.99)
        bursts = (self.spikes.count > 0) & (middle - bottom < 0.1 * (top - bottom))
        return Swings(not_noise & lasting & matters & (np.abs(rising - 0.5) < 0.3) & ~bursts, size, period)

    @cached_property
    def spikes(self) -> Spikes:
        """Climbs far out of the band in which the loss had settled."""
        # A hard batch lifts one loss; an optimizer's mishap lifts those after it as well.
        held = self.heights.copy()
        if not self.noiseless:
            held[:, 2:] = np.minimum(np.minimum(held[:, 2:], held[:, 1:-1]), held[:, :-2])
        peaks = in_blocks(held, self.width).max(axis=2)[:, 2:]
        # The band is taken over two blocks, as one can be quiet by luck.
        band_top = np.minimum.accumulate(np.maximum(self.tops[:, 1:], self.tops[:, :-1]), axis=1)[:, :-1]
        band_level = np.minimum.accumulate(self.levels, axis=1)[:, 1:-1]
        progress = np.abs(self.start - self.levels.min(axis=1))[:, None]
        climb = peaks - band_level
        wobble = np.maximum(band_top - band_level, 2 * self.noise[:, None])
        (jitter,) = quantiles(np.abs(np.diff(self.blocks)), 0.5)
        wobble = np.minimum(wobble, np.maximum(6 * jitter[:, 1:-1], 2 * self.noise[:, None]))
        clear_progress = (progress > 5 * self.noise[:, None]) & self.learned[:, None]
        large = (
            (climb > 0.1 * progress)
            & (climb > np.where(clear_progress, 3, 6) * wobble)
            & (climb > 100 * self.zero[:, None])
        )
        spiking = large | (peaks > 100 * band_top) | self._lone_spikes()
        spiking[:, : max(peaks.shape[1] // 10 - 2, 0)] = False

        spiking |= self._far_above_untrained()
        height = np.where(spiking, self.tops[:, 2:] - band_level, 0)
        spiking = height > 0
        count = spiking[:, 0] + (spiking[:, 1:] & ~spiking[:, :-1]).sum(axis=1)
        block = height.argmax(axis=1) + 2
        summit = block * self.width + self.blocks[np.arange(len(block)), block].argmax(axis=1)
        return Spikes(count, height.max(axis=1), summit + self.length % self.width)

    def _far_above_untrained(self) -> Flags:
        """Blocks with losses that dwarf all the progress made, if there are several."""
        progress = self.heights[:, 0] - self.end
        far = self.tops[:, 2:] > (self.heights[:, 0] + 8 * progress)[:, None]
        found: Flags = far & ((far.sum(axis=1) > 1) & (progress > self.noise) & self.learned)[:, None]
        return found

    def _lone_spikes(self) -> Flags:
        """Blocks with single losses that stand apart from all others: heavy tails leave no such gap."""
        excess = self.tops[:, 2:] - np.maximum(self.levels[:, 2:], self.levels[:, 1:-1])
        excess = np.maximum(excess, self.zero[:, None])
        ranked = -np.sort(-excess, axis=1)[:, : max(excess.shape[1] * 2 // 3, 2)]
        gaps = ranked[:, :-1] / ranked[:, 1:]
        apart = gaps > np.where(np.arange(gaps.shape[1]) == 0, 12, 4)
        apart &= ranked[:, :-1] > np.maximum(0.3 * np.abs(self.fall), 6 * self.noise)[:, None]
        lone: Flags = excess >= np.where(apart, ranked[:, :-1], np.inf).min(axis=1, keepdims=True)
        return lone

    @property
    def descent_time(self) -> Floats:
        """The area above the final level, as a share of the area that never falling would give."""
        first_blocks = self.heights[:, : 2 * self.width].sum(axis=1)
        area = first_blocks + self.levels[:, 2:].mean(axis=1) * (self.length - 2 * self.width)
        share: Floats = (area / self.length - self.end) / np.maximum(self.fall, self.zero)
        return share

    @property
    def approach(self) -> tuple[Floats, Floats]:
        """By how many decades the distance to the final level shrinks, and over what share of the run."""
        left = np.minimum.accumulate(np.column_stack([self.start, self.levels]), axis=1) - self.end[:, None]
        count, rows = self.levels.shape[1], np.arange(len(left))
        near = np.maximum.reduce([left[:, count * 4 // 5], self.noise, 10 * self.zero])
        arrival = np.maximum((left <= near[:, None]).argmax(axis=1), 1)
        # The first plunge depends on how high the start was, not on the optimizer's pace.
        begin = (arrival + 4) // 8
        before, after = np.maximum(left[rows, arrival - 1], near), np.maximum(left[rows, arrival], near / 100)
        overshoot = np.log(near / after) / np.maximum(np.log(before / after), TINY)
        time = np.maximum(arrival - np.clip(overshoot, 0, 1) - begin, 0.5) / count
        return np.log10(np.maximum(left[rows, begin] / near, 2)), time
