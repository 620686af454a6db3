"""From a table's cells to loss curves in the order of training."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from optadvisor.diagnose import columns
from optadvisor.diagnose.table import Table
from optadvisor.errors import InputError
from optadvisor.evidence.blocks import Floats


@dataclass(frozen=True)
class Curve:
    run: str  # empty if the log holds one run and does not name it
    column: str
    step_column: str | None  # None if the points are simply counted
    steps: Floats
    losses: Floats
    notes: tuple[str, ...]


def curves_in(table: Table, asked: str | None) -> list[Curve]:
    table = _widened(_with_steps_named(table))
    found = []
    for column in columns.loss_columns(table, asked):
        others = [name for name in table.frame.columns if name != column]
        step_column = columns.named(others, columns.STEPS)
        points = _points(table, column, step_column)
        if (run_column := columns.named(others, columns.RUNS)) is None:
            runs = {columns.run_and_metric(column)[0]: points}
        else:
            labelled = points.with_columns(run=table.frame[run_column].cast(pl.String).gather(points["row"]))
            runs = {
                f"{run_column} {run}": part for (run,), part in labelled.group_by("run", maintain_order=True)
            }
        found += [_curve(run, column, step_column, part) for run, part in runs.items() if len(part)]
    if not found:
        raise InputError(f"The column {column!r} holds no numbers.")
    return found


def _with_steps_named(table: Table) -> Table:
    """Without a header, a column of rising whole numbers is the step, and other rising ones are clocks."""
    names = table.frame.columns
    if len(names) < 2 or not all(name.isdigit() for name in names):
        return table
    cells = {name: table.numbers(name).drop_nulls() for name in names[:-1]}
    rising = [name for name in cells if len(cells[name]) > 1 and (cells[name].diff() > 0).all()]
    steps = [name for name in rising if (cells[name] % 1 == 0).all()]
    if not steps:
        return table
    return replace(table, frame=table.frame.drop(set(rising) - {steps[-1]}).rename({steps[-1]: "step"}))


def _widened(table: Table) -> Table:
    """A log with a row for each metric and step gets a column for each metric."""
    names = table.frame.columns
    metric, value = columns.named(names, columns.METRIC_NAMES), columns.named(names, ("value",))
    if metric is None or value is None:
        return table
    metrics = table.frame[metric].cast(pl.String)
    kinds = [kind for kind in metrics.drop_nulls().unique(maintain_order=True) if kind not in names]
    if len(kinds) > 500:
        return table
    spread = [pl.when(metrics == kind).then(table.frame[value]).alias(kind) for kind in kinds]
    return replace(table, frame=table.frame.drop(metric, value).with_columns(spread))


def _points(table: Table, column: str, step_column: str | None) -> pl.DataFrame:
    """The rows that log a loss, with their step and epoch where the log has them."""
    names = table.frame.columns
    points = pl.DataFrame({"loss": table.numbers(column)}).with_row_index("row")
    if step_column is not None and (steps := table.numbers(step_column, whole=True)).is_finite().any():
        points = points.with_columns(step=steps)
    if (epoch_column := columns.named(names, columns.EPOCHS)) not in (None, step_column):
        points = points.with_columns(epoch=table.frame[str(epoch_column)].cast(pl.Float64, strict=False))
    if (norm_column := columns.named(names, ("grad norm",))) is not None:
        # The Hugging Face Trainer logs a NaN loss as 0.
        ruined = (pl.col("loss") == 0) & table.frame[norm_column].cast(pl.Float64, strict=False).is_nan()
        points = points.with_columns(loss=pl.when(ruined).then(np.nan).otherwise("loss"))

    # A row without a step is a repeated header, a note or a total.
    if "step" in points.columns:
        points = points.filter(pl.col("step").is_finite())
    logged = points.drop_nulls("loss")
    unread = points.filter(pl.col("loss").is_null())["row"]
    if "step" not in points.columns and len(logged):
        unread = unread.filter(unread.is_between(logged["row"][0], logged["row"][-1]))
    cells = replace(table, frame=table.frame[unread, [column]]).text(column)
    if len(strange := unread.filter(cells != column.lower())):
        cell = table.frame[column][strange[0]][:60]
        raise InputError(f"{table.place(strange[0])}: {cell!r}, in column {column!r}, is not a number.")
    return logged


def _curve(run: str, column: str, step_column: str | None, points: pl.DataFrame) -> Curve:
    losses, notes = points["loss"].to_numpy(), []
    steps = None
    if "step" in points.columns and not _restarts_each_epoch(points):
        steps = points["step"].to_numpy()
        kept = _in_training_order(steps)
        if replaced := len(steps) - len(kept):
            notes.append(
                f"The steps fall back, as after a restart: later points replace {replaced:,} earlier ones."
            )
        steps, losses = steps[kept], losses[kept]
    if steps is None or (np.diff(steps) == 0).any() or (steps % 1).any():
        steps, step_column = np.arange(len(losses), dtype=np.float64), None
    return Curve(run, column, step_column, steps, losses, tuple(notes))


def _restarts_each_epoch(points: pl.DataFrame) -> bool:
    if "epoch" not in points.columns:
        return False
    epoch_change = points["epoch"].diff().filter(points["step"].diff() < 0)
    return 2 * (epoch_change > 0).sum() > len(epoch_change)


def _in_training_order(steps: Floats) -> NDArray[np.intp]:
    """The rows that make up the run, without those that a restart went over again."""
    changes = np.diff(steps)
    falls, rises = (changes < 0).sum(), (changes > 0).sum()
    if falls and not rises:
        return np.arange(len(steps))[::-1]
    if falls > max(3, len(steps) / 50) and len(np.unique(steps)) == len(steps):
        return np.argsort(steps)  # sorted by something else, in a spreadsheet
    # Many points to a step mean that the column is coarser than the log, and all of them count.
    coarse = (changes == 0).sum() > len(steps) / 4
    ends_stretch = np.append(changes < 0 if coarse else changes <= 0, False)
    resumed_at = np.where(ends_stretch, np.roll(steps, -1), np.inf)
    return np.flatnonzero(steps < np.minimum.accumulate(resumed_at[::-1])[::-1])
