"""The one form that every kind of log is read into."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import polars as pl

from optadvisor.errors import InputError

MISSING = ["", "na", "n/a", "#n/a", "null", "none", "-", "--"]
PROGRESS = "progress"  # the column for 12, where a console shows `12/200` with no label
_COMMA_GROUPS = r"^-?[1-9]\d{0,2}(,\d{3})+$"


@dataclass(frozen=True)
class Table:
    """A log's cells. A null is missing; NaN is a value."""

    frame: pl.DataFrame
    first_line: int | None = None  # of the first row, where rows are lines of text
    comma_is_decimal: bool = False  # how to take 1,234 if no other cell settles it
    blanks_are_losses: bool = True  # whether a row has a place for the loss even when there is none
    is_console: bool = False
    labels: tuple[str, ...] = ()  # that a console repeats; only those that may matter are columns

    def place(self, row: int) -> str:
        return f"record {row + 1}" if self.first_line is None else f"line {row + self.first_line}"

    def text(self, column: str) -> pl.Series:
        cells = self.frame[column].cast(pl.String).str.strip_chars().str.strip_chars('"').str.to_lowercase()
        return cells.set(cells.is_in(MISSING).fill_null(False), None)

    def numbers(self, column: str, *, whole: bool = False) -> pl.Series:
        """The column as floats, null where a cell is no number. `whole` says to expect counts."""
        if self.frame[column].dtype != pl.String:
            return self.frame[column]
        plain = self.frame[column].cast(pl.Int64 if whole else pl.Float64, strict=False)
        if plain.null_count() == self.frame[column].null_count():
            return plain.cast(pl.Float64)
        cells = self.text(column).str.replace(r"^tensor\(\[?([^,\])]+).*", "$1")
        cells = (
            cells.str.replace_all(r"[\s'\u2019]", "").str.replace("−", "-").str.replace(r"^\((.*)\)$", "-$1")
        )
        if whole and (cells.str.contains(r"^\d{1,3}$").any() or cells.str.contains(",").any()):
            grouped = cells.str.contains(r"^[1-9]\d{0,2}([.,]\d{3})+$").fill_null(False)
            # 0,000 beside 1,000 shows that the digits are decimals.
            if not cells.str.contains(r"^0[.,]").any():
                cells = cells.str.replace_all("[.,]", "").zip_with(grouped, cells)
        if self._has_decimal_commas(cells, column):
            cells = cells.str.replace_all(".", "", literal=True).str.replace(",", ".")
        return cells.str.replace_all(",", "").cast(pl.Float64, strict=False)

    def readable(self, column: str) -> pl.Series:
        """As `numbers`, for a column that is not worth refusing the log for."""
        try:
            return self.numbers(column)
        except InputError:
            return self.frame[column].cast(pl.Float64, strict=False)

    def _has_decimal_commas(self, cells: pl.Series, column: str) -> bool:
        numeric = cells.str.contains(r"^[-+]?[\d.,]+(e[-+]?\d+)?$")
        with_comma = cells.filter(numeric & cells.str.contains(","))
        if with_comma.is_empty() or with_comma.str.contains(r",.*\.").any():
            return False
        if not with_comma.str.contains(_COMMA_GROUPS).all() or self.comma_is_decimal:
            return True
        if cells.filter(numeric).str.contains(".", literal=True).any():
            return False
        place = self.place((cells == with_comma[0]).arg_true()[0])
        raise InputError(
            f"{place}: the comma in {with_comma[0]!r}, in column {column!r}, could mark decimals or "
            "thousands. Save the numbers with a decimal point and no grouping."
        )


def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """The parts of a long log, which need not have the same columns."""
    filled = [frame for frame in frames if frame.width]
    return pl.concat(filled, how="diagonal_relaxed", rechunk=False) if filled else pl.DataFrame()


def from_records(records: list[dict[str, Any]]) -> Table:
    names = dict.fromkeys(name for keys in dict.fromkeys(map(tuple, records)) for name in keys)
    columns = [column for name in names for column in _columns(name, [row.get(name) for row in records])]
    return Table(pl.DataFrame({column.name: column for column in columns}))


def _columns(name: str, cells: list[Any]) -> Iterable[pl.Series]:
    """One column, or one for each key of nested objects."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {int, float}:
        return [pl.Series(name, cells, dtype=pl.Float64, strict=False)]
    if dict in kinds:
        nested = from_records([cell if isinstance(cell, dict) else {} for cell in cells])
        return [column.alias(f"{name}/{column.name}") for column in nested.frame]
    return [pl.Series(name, [None if cell is None else str(cell) for cell in cells], dtype=pl.String)]
