"""Losses that were NaN, and were saved as something else."""

from dataclasses import replace

import numpy as np

from optadvisor.diagnose import columns
from optadvisor.diagnose.curve import Curve
from optadvisor.diagnose.order import Rows
from optadvisor.diagnose.table import Table
from optadvisor.evidence.blocks import Flags


def trailing_blanks(table: Table, loss: str, rows: Rows, placed: Flags, counters: list[str]) -> Rows:
    """The rows after the last loss that would have had one. pandas saves NaN as a blank, and JSON as null."""
    tail = np.flatnonzero(placed[rows[-1] + 1 :]) + rows[-1] + 1
    if not table.blanks_are_losses or not len(tail):
        return tail[:0]
    frame, alike = table.frame, np.ones(len(tail), dtype=bool)
    has_cells = np.zeros(len(tail), dtype=bool)
    for name in frame.columns:
        filled = frame[name].is_not_null().to_numpy()
        has_cells |= filled[tail]
        if not filled[rows].any():
            alike &= ~filled[tail]  # another kind of row, such as a closing test
        elif filled[rows].all() and not columns.is_measure(name) and not columns.is_gradient_norm(name):
            alike &= filled[tail]
    if counters:
        last = frame[counters[-1]].to_numpy()
        alike &= last[tail] != last[rows[-1]]
    tail = tail[alike & has_cells]
    # A loss that is logged in every tenth row ends in blanks anyway, and one last row may be half-written.
    usual_gap = np.diff(np.cumsum(placed)[rows]).max(initial=1) - 1
    later = frame.columns[frame.columns.index(loss) + 1 :]
    whole_row = len(tail) == 1 and any(frame[name][int(tail[0])] is not None for name in later)
    return tail if len(tail) > max(2 * usual_gap, 0 if whole_row else 1) and len(rows) > 1 else tail[:0]


def with_zeros_as_nan(curve: Curve) -> Curve:
    """Hugging Face's Trainer logs a NaN loss as 0. A true 0 is reached gradually, with nothing else NaN."""
    losses = curve.losses
    if not (zero := losses == 0).any():
        return curve
    ruined = np.zeros(len(losses), dtype=bool)
    if (norm := curve.gradient_norm) is not None:
        ruined = zero & np.isin(curve.steps, norm.steps[np.isnan(norm.values)])
    live = np.flatnonzero(~zero)
    since = live[-1] + 1 if len(live) else 0
    if since < len(losses):
        tracks = [track for track in (curve.held_out, norm) if track is not None]
        others_fail = any(
            np.isnan(track.values[-1]) and track.steps[-1] >= curve.steps[since] for track in tracks
        )
        before = np.abs(losses[max(since - 10, 0) : since])
        sudden = len(losses) - since >= 3 and since > 0 and np.median(before) > 0.05 * abs(losses[0]) > 0
        ruined[since:] |= others_fail or (
            sudden and len(np.unique(before)) > min(since - 1, 5) and before.all()
        )
    if not ruined.any():
        return curve
    note = f"{ruined.sum():,} losses of exactly 0 are taken for NaN, which some trainers log as 0."
    return replace(curve, losses=np.where(ruined, np.nan, losses), notes=(*curve.notes, note))
