"""The result's tables, fitted to the width that they are given."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from rich import table as rich
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.text import Text

from optadvisor.report.answer import Answer
from optadvisor.report.summary import evidence
from optadvisor.report.tables import Table
from optadvisor.report.terms import legend
from optadvisor.terminal.text import defined, plain

GAP = 2
LEAST_NEEDED_FIRST = (
    "state",
    "decay",
    "robustness",
    "memory",
    "time",
    "other",
    "auc",
    "behavior",
    "range",
    "lr",
)


def fitted(table: Table, width: int) -> Table:
    """With headings of two lines if one is too wide, and then without the columns that have no room."""
    if _width(table) > width:
        folded = {key: "\n".join(name.rsplit(" ", 1)) for key, name in table.headings.items()}
        table = replace(table, headings=folded)
    for kind in LEAST_NEEDED_FIRST:
        for key in reversed(table.headings):
            if key.split()[0] == kind and key not in table.needed and _width(table) > width:
                table = table.with_columns(other for other in table.headings if other != key)
    return table


def _width(table: Table) -> int:
    columns = zip(*table.grid, strict=True)
    return (
        sum(max(len(line) for cell in column for line in cell.split("\n")) + GAP for column in columns) - GAP
    )


@dataclass(frozen=True)
class FittedTable:
    table: Table
    colours: Mapping[str, str] = field(default_factory=dict)  # of the rows' names

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        names, *body = fitted(self.table, options.max_width).grid
        columns = (rich.Column(Text(plain(name)), overflow="fold") for name in names)
        drawn = rich.Table(*columns, box=None, pad_edge=False, header_style="dim")
        for name, *cells in body:
            drawn.add_row(
                Text(plain(name), self.colours.get(name, "")), *(Text(plain(cell)) for cell in cells)
            )
        yield drawn


@dataclass(frozen=True)
class _Legend:
    """The terms of the columns that had room."""

    tables: list[Table]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield defined(legend([fitted(table, options.max_width) for table in self.tables]), "dim")


def evidence_parts(advice: Answer, colours: Mapping[str, str]) -> dict[str, RenderableType]:
    """Each table by its title. The terms follow the last of the tables that use them."""
    parts: dict[str, RenderableType] = {}
    for tables, _ in evidence(advice):
        parts |= {table.title: FittedTable(table, colours) for table in tables}
        parts[tables[-1].title] = Group(parts[tables[-1].title], _Legend(tables))
    return parts
