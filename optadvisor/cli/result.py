"""Printing a result: styled and fitted to a terminal, or as plain text."""

import sys

from rich.console import Console
from rich.table import Table
from rich.text import Text

from optadvisor.report.advice import Advice
from optadvisor.report.page import NOT_COMPARABLE, is_starred, leader_settings, plots
from optadvisor.report.summary import plain_text, rows, sections
from optadvisor.terminal.plot import loss_plot
from optadvisor.terminal.table import fitted_table
from optadvisor.terminal.text import bullets, plain

WIDEST = 110
MOST_CURVES = 5  # and the baseline's
VERDICT_STYLES = {"switch": "bold green", "keep": "bold", "unmeasured": "bold yellow"}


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
