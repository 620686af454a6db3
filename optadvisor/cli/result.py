"""Printing a result: styled and fitted to a terminal, or as plain text."""

import sys
from itertools import cycle

from rich.console import Console, Group, RenderableType
from rich.text import Text

from optadvisor.report.advice import Advice
from optadvisor.report.commands import next_steps
from optadvisor.report.picture import Picture, forecast_picture
from optadvisor.report.plots import Plot, plots
from optadvisor.report.summary import paragraphs, plain_text, sections, step_cells
from optadvisor.terminal.forecast import Axis, BarLine
from optadvisor.terminal.plot import COLOURS, loss_plot
from optadvisor.terminal.table import evidence_parts
from optadvisor.terminal.text import bullets, headed, plain

WIDEST = 110
MOST_CURVES = 6
VERDICT_STYLES = {"switch": "bold green", "keep": "bold", "unmeasured": "bold yellow"}


def print_advice(advice: Advice) -> None:
    if not sys.stdout.isatty():
        print(plain_text(advice))
        return
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = min(console.width, WIDEST)
    console.print(plain(advice.headline), style=VERDICT_STYLES[advice.verdict])
    console.print(plain(advice.confidence))
    for paragraph in paragraphs(advice):
        console.print(f"\n{plain(paragraph)}")
    if picture := forecast_picture(advice):
        console.print("", _bars(picture))
    console.print()
    steps = [step_cells(step) for step in next_steps(advice)]
    for purpose, command in steps:  # never broken into lines, so that it can be copied
        console.print(Text.assemble(f"{purpose} ", (command, "cyan")), soft_wrap=True)
    parts = evidence_parts(advice, {})
    if curves := plots(advice).get("curves"):
        parts[f"{curves.title}. {curves.caption}"] = _curves(curves, console.width)
    parts |= {heading: bullets(sentences) for heading, sentences in sections(advice).items()}
    console.print("", headed(parts))


def _bars(picture: Picture) -> Group:
    lines = [
        BarLine(picture, bar, colour if bar.offer else "default")
        for bar, colour in zip(picture.bars, cycle(COLOURS))
    ]
    return Group(*lines, Axis(picture), Text(picture.caption, "dim"))


def _curves(plot: Plot, width: int) -> RenderableType:
    lines = [*plot.lines[:-1][: MOST_CURVES - 1], plot.lines[-1]]  # the baseline is last
    losses = {plain(line.label): [loss for _, loss in line.points] for line in lines}
    steps = {plain(line.label): [step for step, _ in line.points] for line in lines}
    return loss_plot(losses, width, 9, steps=steps)
