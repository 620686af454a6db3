"""`optadvisor [TARGET]`."""

import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from optadvisor.cli.options import Cluster, Device
from optadvisor.cli.recommend import BUDGET_HELP
from optadvisor.cli.target import (
    B,
    BatchSize,
    Data,
    Epochs,
    Maximize,
    Module,
    OptionalTarget,
    Score,
    Steps,
    file_arguments,
)
from optadvisor.errors import InputError
from optadvisor.request import Budget
from optadvisor.targets.source import DEFAULT_BATCH_SIZE, check_length, find_source


def walkthrough(
    context: typer.Context,
    target: OptionalTarget = None,
    module: Module = None,
    steps: Steps = None,
    epochs: Epochs = None,
    batch_size: BatchSize = None,
    score: Score = None,
    maximize: Maximize = False,
    budget: Annotated[str | None, typer.Option(help=BUDGET_HELP)] = None,
    device: Device = None,
    cluster: Cluster = None,
    b: B = None,
    data: Data = None,
) -> None:
    """Open the walkthrough: from a few questions to measured, exported settings."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError(
            "The walkthrough needs a terminal. In a script or a pipe, use `optadvisor recommend TARGET`. "
            "`optadvisor --help` lists the other commands."
        )
    check_length(steps, epochs, DEFAULT_BATCH_SIZE if batch_size is None else batch_size)
    Budget.parse(budget)
    if module or (target and not Path(target).expanduser().exists()):
        find_source(
            target, module=module
        )  # refuses a mistyped name; a fault inside a file is shown in the app

    from optadvisor.tui.app import Walkthrough
    from optadvisor.tui.draft import Draft, Target

    arguments = tuple(file_arguments(context, b, data))
    name = module or target
    app = Walkthrough(
        Target(name, arguments, steps, epochs, batch_size, score, maximize, bool(module)) if name else None,
        Draft(budget=budget or "", device=device or "", cluster=cluster or ""),
    )
    app.run()
    if app.parting_words:
        print(app.parting_words)
    if app.return_code:
        raise typer.Exit(app.return_code)
    if app.then:  # in a new interpreter, which has none of the app's threads and modules
        raise typer.Exit(subprocess.call([sys.executable, "-m", "optadvisor", *app.then]))
