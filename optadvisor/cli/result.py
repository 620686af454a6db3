"""Printing a result: styled and fitted to a terminal, or as plain text."""

import sys
from collections.abc import Iterable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from optadvisor.advice.result import Advice
from optadvisor.cli.plot import loss_plot
from optadvisor.export.report import NOT_COMPARABLE, is_starred, leader_settings, plots
from optadvisor.export.summary import headings, plain_text, rows, sections
from optadvisor.tui.text import bullets, plain

WIDEST = 110
GAP = 2
MOST_CURVES = 5  # and the baseline's
LEAST_NEEDED_FIRST = ("state", "time", "decay", "steps", "robustness", "auc", "behavior", "lr")
VERDICT_STYLES = {"switch": "bold green", "keep": "bold", "unmeasured": "bold yellow"}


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


def print_advice(advice: Advice) -> None:
    if not sys.stdout.isatty():
        print(plain_text(advice))
        return
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = min(console.width, WIDEST)
    console.print(plain(advice.headline), style=VERDICT_STYLES[advice.verdict])
    console.print(plain(advice.confidence))
    if leader := leader_settings(advice):
        console.print(Text.assemble(("Unconfirmed leader: ", "bold yellow"), plain(leader), "."))
    if rows(advice):
        console.print()
        _print_table(advice, console)
    if curves := plots(advice).get("curves"):
        lines = [line for line in curves.lines if (line.colour or 0) < MOST_CURVES]
        losses = {line.label: [loss for _, loss in line.points] for line in lines}
        steps = {line.label: [step for step, _ in line.points] for line in lines}
        console.print(Text.assemble((f"\n{curves.title}", "bold")))
        console.print(loss_plot(losses, console.width, 11, steps=steps))
    for heading, sentences in sections(advice).items():
        console.print(Text(f"\n{heading}", style="bold"), bullets(sentences), sep="")


def _print_table(advice: Advice, console: Console) -> None:
    names, *body = fitted_table(advice, console.width)
    table = Table(*names, box=None, pad_edge=False, header_style="dim")
    stars = [is_starred(row, advice) for row in rows(advice)]
    for place, (cells, starred) in enumerate(zip(body, stars, strict=True)):
        table.add_row(*cells, style="bold" if place == 0 else "dim" if starred else None)
    console.print(table)
    if any(stars):
        console.print(f"* {NOT_COMPARABLE}", style="dim")
