"""Telling apart the series that share a log's columns."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from optadvisor import labelled
from optadvisor.diagnose import columns
from optadvisor.diagnose.order import goes_on
from optadvisor.diagnose.table import Table
from optadvisor.labelled import words

_MOST_SERIES = 200
_YES, _NO = ("true", "1", "1.0"), ("false", "0", "0.0")


@dataclass(frozen=True)
class Series:
    name: str  # empty if the log holds one
    setup: str  # series that share it are repeats of one set-up
    table: Table


def by_metric(table: Table) -> Table:
    """A log with a row for each metric and step gets a column for each metric."""
    names = table.frame.columns
    metric, value = columns.named(names, columns.METRIC_NAMES), columns.named(names, ("value",))
    if metric is None or value is None or table.is_console:
        return table
    metrics = table.frame[metric].cast(pl.String)
    kinds = [kind for kind in metrics.drop_nulls().unique(maintain_order=True) if kind not in names]
    if len(kinds) > 500:
        return table
    spread = [pl.when(metrics == kind).then(table.frame[value]).alias(kind) for kind in kinds]
    return replace(table, frame=table.frame.drop(metric, value).with_columns(spread))


def by_split(table: Table) -> Table:
    """The measures in held-out rows move to columns of their own: `loss` to `val loss`."""
    if table.is_console:
        return table  # its labels carry the split already
    for name in table.frame.columns:
        if (parts := _held_out_parts(table, name)) is None:
            continue
        measures = [
            other
            for other in table.frame.columns
            if other != name
            and (columns.is_measure(other) or other.isdigit() or words(other) == ("value",))
            and not labelled.is_held_out(other)
        ]
        moved = [
            pl.when(parts == part).then(pl.col(other)).alias(f"{part} {other}")
            for other in measures
            for part in parts.drop_nulls().unique(maintain_order=True)
        ]
        kept = [pl.when(parts.is_null()).then(pl.col(other)).alias(other) for other in measures]
        return replace(table, frame=table.frame.with_columns(*moved, *kept).drop(name))
    return table


def _held_out_parts(table: Table, name: str) -> pl.Series | None:
    """If the column names the split: that name in held-out rows, and null in the others."""
    if not _has_few_values(table.frame[name], 8):
        return None
    cells = table.text(name)
    values = cells.drop_nulls().unique().to_list()
    flag = set(words(name)) - {"is"}
    if len(values) == 2 and set(values) <= {*_YES, *_NO} and flag:
        held_out = _NO if flag <= labelled.TRAINING else _YES if flag <= labelled.HELD_OUT else ()
        return cells.replace_strict(dict.fromkeys(held_out, "val"), default=None) if held_out else None
    held = [value for value in values if labelled.is_held_out(value)]
    trains = any(labelled.TRAINING.intersection(words(value)) for value in values if value not in held)
    # Beside no `train`, a value such as `test_run` may be a name.
    is_plain = all(set(words(value)) <= labelled.HELD_OUT for value in held)
    if not held or not (trains or (is_plain and (cells.has_nulls() or len(held) < len(values)))):
        return None
    return cells.replace_strict({value: value for value in held}, default=None)


def _has_few_values(cells: pl.Series, most: int) -> bool:
    return cells.head(5 * most).n_unique() <= most and cells.n_unique() <= most


def series_in(table: Table, loss: str, counters: list[str]) -> list[Series]:
    """`counters` are the columns that place a row in its run, the coarsest first."""
    frame = table.frame
    if table.is_console:  # "Fold 2" holds until the next one is printed
        frame = frame.with_columns(
            pl.col(name).fill_null(strategy="forward") for name in filter(columns.is_series, frame.columns)
        )
    keys = _keys(replace(table, frame=frame.filter(pl.col(loss).is_not_null())), loss, counters)
    if not keys:
        return [Series("", "", table)]
    found = []
    for values, part in frame.group_by(keys, maintain_order=True):
        if part[loss].is_not_null().any() and not (None in values and table.is_console):
            said = {key: f"{key} {plainly(value)}" for key, value in zip(keys, values, strict=True)}
            setup = [text for key, text in said.items() if columns.REPEATS.isdisjoint(words(key))]
            found.append(Series(", ".join(said.values()), ", ".join(setup), replace(table, frame=part)))
    return found


def plainly(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value).strip()


def _keys(table: Table, loss: str, counters: list[str]) -> list[str]:
    """The fewest columns within whose values the steps do not repeat."""
    frame = table.frame
    keys = [
        name
        for name in frame.columns
        if name not in (loss, *counters)
        and not columns.is_familiar(name)
        and _has_few_values(frame[name], _MOST_SERIES)
        and frame[name].drop_nulls().n_unique() > 1
        and frame[name].null_count() < len(frame) / 10
        and _runs_side_by_side(table, name, loss, counters)
    ]
    certain = list(filter(columns.is_series, keys))
    if not counters or not keys:
        return certain or keys[:1]

    def repeats(within: list[str]) -> int:
        return len(frame) - frame.select(*within, *counters).n_unique()

    fewest = repeats(keys)
    if fewest > repeats([]) / 4 or not repeats([]):
        return certain
    for name in sorted(keys, key=lambda name: (name in certain, _is_text(table, name), -keys.index(name))):
        if repeats(others := [key for key in keys if key != name]) == fewest:
            keys = others
    return keys


def _is_text(table: Table, name: str) -> bool:
    return table.frame[name].drop_nulls().head(1).cast(pl.Float64, strict=False).has_nulls()


def _runs_side_by_side(table: Table, name: str, loss: str, counters: list[str]) -> bool:
    """Whether the column's values each go over the same steps, and not one after another."""
    frame, cells = table.frame, table.frame[name]
    starts = np.flatnonzero(cells.ne_missing(cells.shift()).to_numpy())
    in_blocks = len(starts) <= cells.n_unique()
    if not counters:
        sizes = frame.group_by(name).len()["len"].to_numpy()
        even = sizes.min() >= max(sizes.max() / 1.5, 3) and _is_text(table, name) and not table.is_console
        return columns.is_series(name) or (even and not in_blocks)

    places = pl.DataFrame({"key": cells, "at": table.readable(counters[0]), "row": np.arange(len(frame))})
    if len(counters) > 1 and places["at"].n_unique() == 1:
        places = places.with_columns(at=table.readable(counters[1]))
    spans = places.drop_nulls("at").group_by("key").agg(low=pl.min("at"), high=pl.max("at")).sort("low")
    low, high = spans["low"].to_numpy(), spans["high"].to_numpy()
    if len(low) < 2:
        return False
    if columns.is_series(name):
        return bool(2 * (low[1:] <= high[:-1]).sum() >= len(low) - 1)
    together = (low <= low[0] + (high.max() - low[0]) / 10).all() and (high > low).all()
    # An epoch by another name also goes over the same steps, but the loss goes on from where it was.
    laps = (
        in_blocks and not _is_text(table, name) and goes_on(table.readable(loss).to_numpy(), starts[1:]).all()
    )
    return bool(together and not laps)
