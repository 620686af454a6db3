"""CSV and its relatives, as training libraries write them and as spreadsheets save them again."""

import csv
import re
from collections import Counter

import polars as pl

from optadvisor.diagnose.columns import is_familiar
from optadvisor.diagnose.table import MISSING, Table
from optadvisor.errors import InputError

SAMPLE_LINES = 200
_SUMMARY = r"(?i)^\s*(grand )?(totals?|sum|average):?\s*$"  # a row that a spreadsheet adds below the data
_NUMBER = re.compile(r"[-+−]?([\d.,]*\d[\d.,]*(e[-+]?\d+)?|nan|inf)|tensor\(.*", re.IGNORECASE)


def read_delimited(text: str) -> Table:
    lines = text.split("\n", SAMPLE_LINES)[:SAMPLE_LINES]
    separator = _separator(lines)
    if separator == " ":
        text = re.sub(r" +", " ", re.sub(r"(?m)^[ #]+", "", text))
        lines = text.split("\n", SAMPLE_LINES)[:SAMPLE_LINES]
    rows = _split(lines, separator)
    header = _header_line(rows)
    if header is None:
        start, names = 0, [""] * max(map(len, rows))
    else:
        start, names = header + 1, rows[header]
        if len(names) == 1 and separator == "," and '"' not in "".join(lines[start:]):
            separator = "\t"  # one column, so its commas are decimal
    names = _distinct(names)

    # A header of our own fixes the number of columns, whatever the first rows hold.
    body = separator.join(map(str, range(len(names)))) + "\n" + "".join(text.split("\n", start)[start:])
    try:
        frame = pl.read_csv(
            body.encode(), separator=separator, infer_schema=False, truncate_ragged_lines=True
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(f"It is not a well-formed table: {str(error).splitlines()[0][:200]}") from error
    frame.columns = names
    closing = frame.tail(5).select(pl.any_horizontal(pl.all().str.contains(_SUMMARY))).to_series()
    if closing.any():
        frame = frame.head(len(frame) - len(closing) + closing.arg_true()[0])
    return Table(frame, first_line=start + 1, comma_is_decimal=separator == ";")


def share_of_rows(lines: list[str]) -> float:
    """How many of these lines have a cell that is a number, and as many cells as is usual."""
    try:
        separator = _separator(lines)
        rows = _split([line.strip(" ") for line in lines], separator)
    except InputError:
        return 0
    widths = Counter(len(row) for row in rows if any(map(_NUMBER.fullmatch, row)))
    return max(widths.values(), default=0) / len(lines)


def _split(lines: list[str], separator: str) -> list[list[str]]:
    try:
        rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]
    except csv.Error as error:
        raise InputError(f"It is not a well-formed table: {error}.") from error
    return [[cell.strip() for cell in row] for row in rows]


def _separator(lines: list[str]) -> str:
    """The first that splits most lines. The comma comes late, as it may also mark decimals."""
    filled = [line.strip(" ") for line in lines if line.strip()]
    for separator in "\t;|, ":
        if sum(len(row) > 1 for row in _split(filled, separator)) > len(filled) / 2:
            return separator
    return ","


def _header_line(rows: list[list[str]]) -> int | None:
    """The fullest row of words: titles and notes above it have fewer cells."""
    filled = [[cell for cell in row if cell.lower() not in MISSING] for row in rows]
    with_numbers = [line for line, row in enumerate(filled) if any(map(_NUMBER.fullmatch, row))]
    before = with_numbers[-1] if with_numbers else len(rows)
    wordy = [line for line in range(before) if filled[line] and line not in with_numbers]
    return max(wordy, key=lambda line: (sum(map(is_familiar, filled[line])), len(filled[line])), default=None)


def _distinct(names: list[str]) -> list[str]:
    """Unnamed and repeated columns go by their number."""
    names = [name.lstrip("# ") for name in names]
    counts = Counter(names)
    return [
        name if name and counts[name] == 1 else f"{name} {number}".strip()
        for number, name in enumerate(names, 1)
    ]
