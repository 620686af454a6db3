"""Which columns count a log's steps and epochs: by their names, and then by what they do."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from optadvisor.diagnose import columns
from optadvisor.diagnose.table import PROGRESS, Table


@dataclass(frozen=True)
class Counters:
    """The columns that place a loss in its run."""

    epoch: str | None
    step: str | None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.epoch, self.step) if name is not None]


def with_steps_named(table: Table) -> Table:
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


def with_counters(table: Table, loss: str) -> tuple[Table, Counters]:
    """The step and the epoch that most losses come with, as numbers."""
    names = [name for name in table.frame.columns if name != loss]
    has_loss = table.frame[loss].is_not_null()
    named = columns.step_columns(names) + [PROGRESS] * (PROGRESS in names and table.is_console)
    steps = [_counts(table.numbers(name, whole=True)) for name in named]
    epochs = [_counts(table.readable(name)) for name in names if columns.is_epoch(name)]

    def beside(candidates: list[pl.Series]) -> Iterator[pl.Series]:
        return (
            cells for cells in candidates if 2 * cells.filter(has_loss).is_finite().sum() > has_loss.sum()
        )

    def above(candidates: list[pl.Series], *, is_step: bool) -> Iterator[pl.Series]:
        carried = (_carried(cells, has_loss, is_step=is_step) for cells in candidates)
        return (cells for cells in carried if not table.blanks_are_losses and cells is not None)

    others = [
        _counts(table.readable(name)) for name in names if table.is_console and not columns.is_series(name)
    ]
    moving = (cells for cells in beside(steps) if _moves_on(cells, has_loss, may_fall=not table.is_console))
    step = next(chain(moving, above(steps, is_step=True)), None)
    laps = (cells for cells in others if step is not None and _counts_laps(cells, step, has_loss))
    epoch = next(chain(beside(epochs), laps, above(epochs, is_step=False)), None)
    if step is None and epoch is None:
        step = next((cells for cells in others if _only_rises(cells, has_loss)), None)
    frame = table.frame.with_columns(cells for cells in (epoch, step) if cells is not None)
    return replace(table, frame=frame), Counters(
        *(None if one is None else one.name for one in (epoch, step))
    )


def _counts(cells: pl.Series) -> pl.Series:
    """Null where a number cannot be a count."""
    return cells if (sane := cells.abs() < 2**53).all() else cells.set(~sane.fill_null(True), None)


def _carried(cells: pl.Series, has_loss: pl.Series, *, is_step: bool) -> pl.Series | None:
    """A counter that is logged on a line of its own holds for the losses after it, if it keeps order."""
    carried = cells.fill_null(strategy="forward")
    changes = np.diff(carried.filter(has_loss).drop_nulls().to_numpy())
    if 2 * (len(changes) + 1) <= has_loss.sum() or (is_step and cells.name == PROGRESS):
        return None
    rises, falls = (changes > 0).sum(), (changes < 0).sum()
    in_order = rises > 0.9 * len(changes) if is_step else rises > 2 * falls
    return carried.fill_null(strategy="backward") if in_order else None


def _moves_on(cells: pl.Series, has_loss: pl.Series, *, may_fall: bool) -> bool:
    """As a setting does not, nor the count of a finished bar. A table may be sorted in any order."""
    changes = np.diff(cells.filter(has_loss).drop_nulls().to_numpy())
    return bool((changes != 0).any() if may_fall else (changes > 0).sum() > 1.5 * (changes < 0).sum())


def _counts_laps(cells: pl.Series, steps: pl.Series, has_loss: pl.Series) -> bool:
    """Whether it goes up by one where the steps start again, as an epoch under any label does."""
    changes, falls = (
        np.diff(cells.filter(has_loss).to_numpy()),
        np.diff(steps.filter(has_loss).to_numpy()) < 0,
    )
    return bool(
        falls.sum() > 1 and (changes[falls] == 1).mean() > 0.6 and (changes[~falls] == 0).mean() > 0.95
    )


def _only_rises(cells: pl.Series, has_loss: pl.Series) -> bool:
    values = cells.filter(has_loss).drop_nulls().to_numpy()
    counts = 2 * len(values) > has_loss.sum() > 2 and not (values % 1).any() and values[0] < 1e9
    return bool(counts and (np.diff(values) > 0).mean() > 0.9)
