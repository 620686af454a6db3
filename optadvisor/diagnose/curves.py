"""From a table's cells to loss curves in the order of training."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from optadvisor.diagnose import columns, hidden_nan
from optadvisor.diagnose.along import Along
from optadvisor.diagnose.counters import Counters, with_counters, with_steps_named
from optadvisor.diagnose.curve import Curve
from optadvisor.diagnose.order import in_order
from optadvisor.diagnose.series import Series, by_metric, by_split, series_in
from optadvisor.diagnose.table import PROGRESS, Table
from optadvisor.errors import InputError
from optadvisor.evidence.blocks import Floats


def curves_in(table: Table, asked: str | None) -> list[Curve]:
    table = by_split(by_metric(with_steps_named(table)))
    losses, others = columns.loss_columns(table, asked)
    found = []
    for column in losses:
        counted, counters = with_counters(table, column)
        _refuse_words(counted, column, counters)
        # In an export of several runs, a blank is a step that only another run logged.
        counted = replace(counted, blanks_are_losses=table.blanks_are_losses and len(losses) == 1)
        for series in series_in(counted, column, counters.names):
            if (curve := _curve(series, column, counters)) is not None:
                found.append(curve)
    if not found:
        raise InputError(f"The column {losses[0]!r} holds no numbers.")
    if others:
        note = f"It also has {columns.quoted(others, 4)}. To judge another loss, name it with --column."
        found[-1] = replace(found[-1], notes=(*found[-1].notes, note))
    return found


def _refuse_words(table: Table, column: str, counters: Counters) -> None:
    """Among the losses, that is. A row without a step is a repeated header, a note or a total."""
    if table.frame[column].dtype != pl.String:
        return
    is_number = table.numbers(column).is_not_null()
    unread = ~is_number & table.frame[column].is_not_null()
    if counters.names:
        unread &= table.frame[counters.names[-1]].is_finite().fill_null(False)
    rows = unread.arg_true()
    if not counters.names and is_number.any():
        rows = rows.filter(rows.is_between(is_number.arg_true()[0], is_number.arg_true()[-1]))
    cells = replace(table, frame=table.frame.select(table.frame[column].gather(rows))).text(column)
    if len(strange := rows.filter(cells != column.lower())):
        cell = table.frame[column][strange[0]][:60]
        raise InputError(f"{table.place(strange[0])}: {cell!r}, in column {column!r}, is not a number.")


def _curve(series: Series, column: str, counters: Counters) -> Curve | None:
    table, notes = series.table, []
    cells = table.numbers(column)
    placed = np.ones(len(cells), dtype=bool)
    if counters.names:
        placed = np.isfinite(table.frame[counters.names[-1]].to_numpy())
    logged = cells.is_not_null().to_numpy()
    if table.is_console and (unplaced := (logged & ~placed).sum()) > 1:
        notes.append(f"{unplaced:,} lines with {column!r} but no {counters.names[-1]!r} are left out.")
    if not len(rows := np.flatnonzero(logged & placed)):
        return None
    if len(blanks := hidden_nan.trailing_blanks(table, column, rows, placed, counters.names)):
        notes.append(f"Its last {len(blanks):,} rows go on without a loss. NaN is often saved as a blank.")
        rows = np.append(rows, blanks)

    def at_rows(name: str | None) -> Floats | None:
        return (
            None
            if name is None
            else table.frame[name]
            .fill_null(strategy="forward")
            .fill_null(strategy="backward")
            .to_numpy()[rows]
        )

    steps = at_rows(counters.step)
    order = in_order(cells.to_numpy()[rows], steps, at_rows(counters.epoch), counters.step == PROGRESS)
    axes = {counters.epoch: order.epochs}
    if steps is not None and not order.steps_restart:
        axes = {counters.step: steps[order.kept]} | axes
    axis, places = next(
        ((name, places) for name, places in axes.items() if name and places is not None and _is_axis(places)),
        (None, np.arange(len(order.kept), dtype=np.float64)),
    )
    along = Along(table, rows, order.kept, axis, places)
    run, points = columns.run_and_metric(column)[0], columns.filled(table)

    def fullest(test: Callable[[str], bool]) -> str | None:
        names = [name for name in points if columns.run_and_metric(name)[0] == run and name != column]
        return max(filter(test, names), key=points.__getitem__, default=None)

    held_out = columns.held_out_columns(points, column)
    if len(held_out) > 1:
        notes.append(f"Other held-out losses are not judged: {columns.quoted(held_out[1:], 4)}.")
    curve = Curve(
        run=", ".join(filter(None, (run, series.name))),
        column=column,
        step_column=axis,
        steps=places,
        losses=order.losses,
        notes=(*notes, *order.notes),
        setup=series.setup,
        epochs=order.epochs,
        held_out=along.held_out(held_out[0], counters.names) if held_out else None,
        rate=along.track(fullest(columns.is_rate)),
        gradient_norm=along.track(fullest(columns.is_gradient_norm)),
        changes=tuple(change for name in filter(columns.is_stage, points) for change in along.changes(name)),
        resumed=order.resumed,
    )
    return hidden_nan.with_zeros_as_nan(curve)


def _is_axis(places: Floats) -> bool:
    return bool((np.diff(places) > 0).all() and not (places % 1).any())
