"""The table of candidates, fitted to a terminal's width."""

from collections.abc import Iterable

from optadvisor.report.advice import Advice
from optadvisor.report.page import is_starred
from optadvisor.report.summary import headings, rows

GAP = 2
LEAST_NEEDED_FIRST = ("state", "time", "decay", "steps", "robustness", "auc", "behavior", "lr")


def fitted_table(advice: Advice, width: int) -> list[list[str]]:
    """The headings and then the rows, without the columns that `width` has no room for."""
    table = [headings(advice)]
    for row in rows(advice):
        table.append(row.cells | {"optimizer": row.cells["optimizer"] + "*" * is_starred(row, advice)})
    if _width(table, table[0]) > width:
        table[0]["robustness"] = "safe lr"
        for cells in table[1:]:
            cells["robustness"] = cells["robustness"].replace("decades", "dec")
    kept = list(table[0])
    for column in LEAST_NEEDED_FIRST:
        if _width(table, kept) > width:
            kept.remove(column)
    return [[cells[column] for column in kept] for cells in table]


def _width(table: list[dict[str, str]], columns: Iterable[str]) -> int:
    return sum(max(len(cells[column]) for cells in table) + GAP for column in columns) - GAP
