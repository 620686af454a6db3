"""From a table's cells to loss curves in the order of training."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from optadvisor.diagnose import columns, hidden_nan
from optadvisor.diagnose.along import Along
from optadvisor.diagnose.curve import Curve
from optadvisor.diagnose.order import in_order
from optadvisor.diagnose.series import Series, by_metric, by_split, series_in
from optadvisor.diagnose.table import PROGRESS, Table
from optadvisor.errors import InputError
from optadvisor.evidence.blocks import Floats


@dataclass(frozen=True)
class _Counters:
    """The columns that place a loss in its run."""

    epoch: str | None
    step: str | None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.epoch, self.step) if name is not None]


def curves_in(table: Table, asked: str | None) -> list[Curve]:
    table = by_split(by_metric(_with_steps_named(table)))
    losses, others = columns.loss_columns(table, asked)
    found = []
    for column in losses:
        counted, counters = _with_counters(table, column)
        _refuse_words(counted, column, counters)
        # In an export of several runs, a blank is a step that only another run logged.
        counted = replace(counted, blanks_are_losses=table.blanks_are_losses and len(losses) == 1)
        for series in series_in(counted, column, counters.names):
            if (curve := _curve(series, column, counters)) is not None:
                found.append(curve)
    if not found:
        raise InputError(f"The column {losses[0]!r} holds no numbers.")
    if others:
        note = f"It also has {columns.quoted(others)}. To judge another loss, name it with --column."
        found[-1] = replace(found[-1], notes=(*found[-1].notes, note))
    return found


def _with_steps_named(table: Table) -> Table:
    """Without a header, a column of rising whole numbers is the step, and other rising ones are clocks."""
    names = table.frame.columns
    if len(names) < 2 or not all(name.isdigit() for name in names):
        return table
    changes = {name: table.numbers(name).drop_nulls().diff().drop_nulls().to_numpy() for name in names}
    rising = [name for name in names if (changes[name] >= 0).all() and changes[name].sum() > 0]
    rising = rising[: len(names) - 1]
    steps = [name for name in rising if not (changes[name] % 1).any()]
    if not steps:
        return table
    clocks = set(rising) - {steps[-1], names[-1]}
    return replace(table, frame=table.frame.drop(clocks).rename({steps[-1]: "step"}))


def _with_counters(table: Table, loss: str) -> tuple[Table, _Counters]:
    """The step and the epoch that most losses come with, as numbers."""
    names = [name for name in table.frame.columns if name != loss]
    has_loss = table.frame[loss].is_not_null()

    def beside_losses(name: str, *, whole: bool) -> pl.Series | None:
        cells = table.numbers(name, whole=True) if whole else table.readable(name)
        if 2 * cells.filter(has_loss).is_finite().sum() > has_loss.sum():
            return cells
        return None if table.blanks_are_losses else _carried(cells, has_loss, is_step=whole)

    epochs = (beside_losses(name, whole=False) for name in filter(columns.is_epoch, names))
    epoch = next((cells for cells in epochs if cells is not None), None)
    candidates = columns.step_columns(names) + [PROGRESS] * (PROGRESS in names and table.is_console)
    steps = [cells for name in candidates if (cells := beside_losses(name, whole=True)) is not None]
    # One that never changes is a setting.
    steps = [cells for cells in steps if cells.filter(has_loss).drop_nulls().n_unique() > 1]
    if table.is_console and not steps and epoch is None:
        steps = [cells for name in names if _only_rises(cells := table.readable(name), has_loss)]
    found = [cells for cells in (epoch, *steps[:1]) if cells is not None]
    counters = _Counters(None if epoch is None else epoch.name, steps[0].name if steps else None)
    return replace(table, frame=table.frame.with_columns(found)), counters


def _carried(cells: pl.Series, has_loss: pl.Series, *, is_step: bool) -> pl.Series | None:
    """A counter that is logged on a line of its own holds for the losses after it, if it keeps order."""
    carried = cells.forward_fill()
    changes = np.diff(carried.filter(has_loss).drop_nulls().to_numpy())
    if 2 * (len(changes) + 1) <= has_loss.sum() or (is_step and cells.name == PROGRESS):
        return None
    rises, falls = (changes > 0).sum(), (changes < 0).sum()
    in_order = rises > 0.9 * len(changes) if is_step else rises > 2 * falls
    return carried.backward_fill() if in_order else None


def _only_rises(cells: pl.Series, has_loss: pl.Series) -> bool:
    values = cells.filter(has_loss).drop_nulls().to_numpy()
    counts = 2 * len(values) > has_loss.sum() > 2 and not (values % 1).any() and values[0] < 1e9
    return bool(counts and (np.diff(values) > 0).mean() > 0.9)


def _refuse_words(table: Table, column: str, counters: _Counters) -> None:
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


def _curve(series: Series, column: str, counters: _Counters) -> Curve | None:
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
        return None if name is None else table.frame[name].forward_fill().backward_fill().to_numpy()[rows]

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
        notes.append(f"Other held-out losses are not judged: {columns.quoted(held_out[1:])}.")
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
