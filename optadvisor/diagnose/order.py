"""Putting a series' points in the order of training, whatever its counters do."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from optadvisor.evidence.behavior import MIN_POINTS
from optadvisor.evidence.blocks import Flags, Floats

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Order:
    kept: Rows  # the points that make up the run
    losses: Floats  # theirs, or the mean of those that share a step
    epochs: Floats | None  # theirs, as logged or as the steps' laps show them
    steps_restart: bool  # with each epoch
    resumed: Rows  # the places in `kept` at which the run was taken up again
    notes: tuple[str, ...]


def in_order(losses: Floats, steps: Floats | None, epochs: Floats | None, is_bar: bool) -> Order:
    """A progress bar (`is_bar`) draws each step more than once, and its last drawing counts."""
    if steps is not None and epochs is None:
        epochs = _laps(losses, steps)
    elif steps is not None and epochs is not None and is_bar:
        epochs = _relabelled(steps, epochs)
    restart = steps is not None and epochs is not None and _restart_each_epoch(steps, epochs)
    if steps is not None and epochs is not None and restart:
        places = np.floor(epochs) * (np.ptp(steps) + 1) + steps
    else:
        places = steps if steps is not None else epochs if epochs is not None else np.zeros(len(losses))

    kept, notes = _without_overlap(places, are_steps=steps is not None)
    resumed_at = kept[1:][np.diff(kept) > 1] if notes else kept[:0]
    values = losses[kept]
    if steps is not None and (repeats := np.diff(places[kept]) == 0).any():
        last = np.flatnonzero(np.append(~repeats, True))
        if is_bar or repeats.mean() < 0.25:
            values = values[last]
        else:
            counts = np.diff(last, prepend=-1)
            with np.errstate(invalid="ignore", over="ignore"):
                values = np.add.reduceat(values, last - counts + 1) / counts
            notes.append(
                "Each step is logged more than once, with nothing to tell them apart: this is their mean."
            )
        kept = kept[last]
    if is_bar:  # it shows an old loss until there is a new one
        fresh = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
        if len(fresh) > 2 and np.median(np.diff(fresh)) > 1:
            kept, values = kept[fresh], values[fresh]
    resumed = np.searchsorted(kept, resumed_at)
    return Order(kept, values, None if epochs is None else epochs[kept], restart, resumed, tuple(notes))


def goes_on(losses: Floats, starts: Rows) -> Flags:
    """For each start, whether the loss there is nearer to where it had come than to where it began."""
    finite = np.nan_to_num(losses, nan=1e100, posinf=1e100, neginf=-1e100)
    width = int(np.clip(np.diff(starts, prepend=0).min(initial=9) // 3, 1, 3))
    around = np.clip(starts[:, None] + np.arange(-width, width), 0, len(losses) - 1)
    before, after = np.median(finite[around[:, :width]], axis=1), np.median(finite[around[:, width:]], axis=1)
    flags: Flags = np.abs(after - before) < np.abs(after - np.median(finite[:width]))
    return flags


def _laps(losses: Floats, steps: Floats) -> Floats | None:
    """Steps that keep going back to their first value while the loss goes on are counted within epochs."""
    starts = np.flatnonzero(np.diff(steps) < 0) + 1
    if not len(starts) or len(starts) > len(steps) / 2:
        return None
    from_the_top = steps[starts] <= steps.min() + np.ptp(steps) / 10
    to_the_end = steps[starts - 1] >= steps.max() - np.ptp(steps) / 10
    if min(from_the_top.mean(), to_the_end.mean()) < 0.8 or goes_on(losses, starts).mean() <= 0.5:
        return None
    return np.searchsorted(starts, np.arange(len(steps)), side="right").astype(np.float64) + 1


def _relabelled(steps: Floats, epochs: Floats) -> Floats:
    """A bar that is used again goes back to its start a drawing or two before it names the new epoch."""
    emptied = np.flatnonzero(np.diff(steps) < 0) + 1
    named = epochs.copy()
    for later in range(3):
        rows = np.minimum(emptied + later, len(steps) - 1)
        named[rows] = np.maximum(epochs[rows], epochs[np.minimum(emptied + 2, len(steps) - 1)])
    return named


def _restart_each_epoch(steps: Floats, epochs: Floats) -> bool:
    at_new_epochs = np.diff(steps)[np.diff(np.floor(epochs)) > 0]
    return bool(len(at_new_epochs) and (at_new_epochs <= 0).mean() > 0.5 and not (epochs % 1).any())


def _is_shuffled(places: Floats) -> bool:
    """Every step is there equally often, and few of the falls go back to the start."""
    counts = np.unique(places, return_counts=True)[1]
    to_the_start = places[1:][np.diff(places) < 0] == places.min()
    return bool((counts == np.median(counts)).mean() > 0.95 and to_the_start.mean() < 0.5)


def _without_overlap(places: Floats, *, are_steps: bool) -> tuple[Rows, list[str]]:
    """The rows that make up the run, without those that a restart went over again."""
    changes = np.diff(places)
    falls, rises = (changes < 0).sum(), (changes > 0).sum()
    if not falls:
        return np.arange(len(places)), []
    if not rises:
        return np.arange(len(places))[::-1], []
    # Sorted by something else in a spreadsheet, or printed by workers that overtake each other.
    if falls > max(3, len(places) / 50) and _is_shuffled(places):
        return np.argsort(places, kind="stable"), []

    afresh = np.flatnonzero((changes < 0) & (places[1:] <= places[0] + np.ptp(places) / 50)) + 1
    attempts = [_last_pass(places[start:end]) + start for start, end in pairwise([0, *afresh, len(places)])]
    sizes = np.array([len(np.unique(places[rows]) if are_steps else rows) for rows in attempts])
    kept = attempts[np.flatnonzero(sizes >= min(MIN_POINTS, sizes.max() / 4))[-1]]
    notes = []
    if left_out := len(places) - 1 - kept[-1]:
        notes.append(f"It ends with fresh starts too short to judge: {left_out:,} points are left out.")
    if replaced := len(places) - left_out - len(kept):
        notes.append(
            f"The steps fall back, as after a restart: later points replace {replaced:,} earlier ones."
        )
    return kept, notes


def _last_pass(places: Floats) -> Rows:
    resumed_at = np.where(np.append(np.diff(places) < 0, False), np.roll(places, -1), np.inf)
    return np.flatnonzero(places < np.minimum.accumulate(resumed_at[::-1])[::-1])
