"""`optadvisor diagnose`."""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from optadvisor.cli.guide import print_next_step, print_notes, print_shortlist, print_wrapped
from optadvisor.cli.options import Json
from optadvisor.files import strict_json

if TYPE_CHECKING:
    from optadvisor.diagnose.diagnosis import Diagnosis


def diagnose(
    logs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="LOG...",
            help="Log files, console output or run folders; - reads a pipe. Several count as seeds.",
            show_default=False,
        ),
    ] = None,
    column: Annotated[str | None, typer.Option(help="The column, tag or label of the training loss.")] = None,
    as_json: Json = False,
) -> None:
    """Name the behaviour of your own loss curves, and what to do about it."""
    from optadvisor.diagnose import diagnosis, read

    found = diagnosis.diagnose(logs or ([] if sys.stdin.isatty() else [read.PIPE]), column)
    if as_json:
        print(strict_json(found))
    else:
        _show(found)


def _show(found: "Diagnosis") -> None:
    from rich.console import Console

    from optadvisor.terminal.plot import loss_plot

    if not found.too_few_points:
        print_wrapped(f"Behaviour: {found.headline}. {found.meaning}")
    for text in (found.evidence, *found.findings):
        print_wrapped(text)
    print()
    console = Console()
    steps, losses = found.plotted()
    console.print(loss_plot(losses, min(console.width, 100), 14, steps=steps, smooth=False))
    print("\nRead:")
    for run in found.runs:
        span = f", {run.step_column!r} {run.first_step:,} to {run.last_step:,}" if run.step_column else ""
        area = f", AUC {run.auc:.4g}" if math.isfinite(run.auc) else ""
        held_out = f"; held-out {run.held_out_column!r}" if run.held_out_column else ""
        own = f"; {run.behavior}" if len(found.runs) > 1 and not found.too_few_points else ""
        print(f"  {run.name}\n    column {run.column!r}, {run.points:,} points{span}{area}{held_out}{own}")
        for note in run.notes:
            print_wrapped(note, "    ")
    print_notes("What to do", found.advice)
    if found.guidance:
        print_shortlist("Or try a steadier optimizer", found.guidance)
    print_next_step("To measure what helps", found.command)
