"""`optadvisor diagnose`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from optadvisor.cli.guide import print_next_step, print_notes, print_shortlist, print_wrapped
from optadvisor.cli.options import Json
from optadvisor.files import strict_json
from optadvisor.guide.answers import Answers

if TYPE_CHECKING:
    from optadvisor.diagnose.diagnosis import Diagnosis


def diagnose(
    logs: Annotated[
        list[Path],
        typer.Argument(
            metavar="LOG...", help="Log files or run folders. Several count as seeds of one set-up."
        ),
    ],
    column: Annotated[
        str | None, typer.Option(help="The column or tag that holds the training loss.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Name the behaviour of your own loss curves, and what to do about it."""
    from optadvisor import diagnosis

    found = diagnosis.diagnose(logs, column)
    if as_json:
        print(strict_json(found))
    else:
        _show(found)


def _show(found: "Diagnosis") -> None:
    from rich.console import Console

    from optadvisor.terminal.plot import loss_plot

    if not found.too_few_points:
        print_wrapped(f"Behaviour: {found.behavior}. {found.meaning}")
    print_wrapped(found.evidence)
    print()
    console = Console()
    losses, steps = {run.name: run.losses for run in found.runs}, {run.name: run.steps for run in found.runs}
    console.print(loss_plot(losses, min(console.width, 100), 14, steps=steps, smooth=False))
    print("\nRead:")
    for run in found.runs:
        span = f", {run.step_column!r} {run.first_step:,} to {run.last_step:,}" if run.step_column else ""
        area = f", AUC {run.auc:.4g}" if math.isfinite(run.auc) else ""
        print(f"  {run.name}\n    column {run.column!r}, {run.points:,} points{span}{area}")
        for note in run.notes:
            print_wrapped(note, "    ")
    print_notes("What to do", found.advice)
    if found.guidance:
        print_shortlist("Or try a steadier optimizer", found.guidance)
    if found.behavior != "asymptotic" and not found.too_few_points:
        print_next_step("To measure what works on your model", Answers(unstable=found.unstable))
