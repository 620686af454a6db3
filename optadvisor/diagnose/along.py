"""Placing on a curve what other columns log, often in other rows."""

from dataclasses import dataclass

import numpy as np

from optadvisor.diagnose.curve import Change, Track
from optadvisor.diagnose.order import Rows
from optadvisor.diagnose.series import plainly
from optadvisor.diagnose.table import Table
from optadvisor.evidence.blocks import Floats

_MOST_STAGES = 50


@dataclass(frozen=True)
class Along:
    table: Table
    rows: Rows  # of all the losses
    kept: Rows  # which of them are the curve's points
    axis: str | None
    places: Floats

    def track(self, column: str | None) -> Track | None:
        return None if column is None else self._placed(column, *self._cells(column))

    def held_out(self, column: str, counters: list[str]) -> Track | None:
        rows, values = self._cells(column)
        for counter in counters if self.table.is_console else ():
            counted = self.table.frame[counter].is_not_null().to_numpy()[rows]
            if 2 * counted.sum() > len(rows):  # the others are settings, summaries or source code
                rows, values = rows[counted], values[counted]
        # Beside each training loss may stand the last held-out one, or 0 for none.
        stale = np.append(False, values[1:] == values[:-1])[: len(rows)] & np.isin(rows, self.rows)
        fresh = (values != 0) & ~(stale & (2 * stale.sum() > len(rows)))
        return self._placed(column, rows[fresh], values[fresh])

    def _cells(self, column: str) -> tuple[Rows, Floats]:
        cells = self.table.readable(column)
        rows = np.flatnonzero(cells.is_not_null().to_numpy())
        return rows, cells.to_numpy()[rows]

    def _placed(self, column: str, rows: Rows, values: Floats) -> Track | None:
        """Values that fall on one step, as an evaluation's batches do, are averaged."""
        if not len(rows):
            return None
        steps = self._by_own_steps(rows)
        steps = self._by_order(rows) if steps is None else steps
        known = np.isfinite(steps)
        steps, which = np.unique(steps[known], return_inverse=True)
        return (
            Track(column, steps, np.bincount(which, values[known]) / np.bincount(which))
            if len(steps)
            else None
        )

    def _by_own_steps(self, rows: Rows) -> Floats | None:
        """None where they are on another scale, as when validation is logged by epoch."""
        if self.axis is None or self.table.is_console:
            return None
        steps: Floats = self.table.frame[self.axis].to_numpy()[rows]
        among_losses = rows[0] < self.rows[-1] and rows[-1] > self.rows[0]
        if not np.isfinite(steps).all():
            return None
        if among_losses and np.abs(steps - self._by_order(rows))[-1] > np.ptp(self.places) / 4:
            return None
        is_reversed = len(steps) > 1 and (np.diff(steps) < 0).mean() > 0.25
        replaced = steps > np.minimum.accumulate(steps[::-1])[::-1]
        return steps if is_reversed else np.where(replaced, np.nan, steps)

    def _by_order(self, rows: Rows) -> Floats:
        """The step of the last loss logged before each row; NaN if a restart went over it again."""
        place_of_loss = np.full(len(self.rows), np.nan)
        place_of_loss[self.kept] = self.places
        before = np.maximum(np.searchsorted(self.rows, rows, side="right") - 1, 0)
        if self.table.is_console:  # of a bar's drawings, only one is kept
            drawn = np.minimum(np.searchsorted(self.kept, before), len(self.kept) - 1)
            before = np.where(self.kept[drawn] - before <= 2, self.kept[drawn], before)
        return place_of_loss[before]

    def changes(self, column: str) -> list[Change]:
        cells = self.table.frame[column].fill_null(strategy="forward").gather(self.rows[self.kept])
        points = (cells != cells.shift()).arg_true()
        if len(points) > min(_MOST_STAGES, len(cells) / 10):
            return []
        return [
            Change(point, f"{column!r} goes from {plainly(cells[point - 1])} to {plainly(cells[point])}")
            for point in points
        ]
