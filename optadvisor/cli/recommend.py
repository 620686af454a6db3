"""`optadvisor recommend`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from optadvisor.cli.options import Cluster, Device, Force, Json, with_answers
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
from optadvisor.errors import AdvisorError, InputError
from optadvisor.events import Brief, Event
from optadvisor.files import strict_json
from optadvisor.request import Priority

BUDGET_HELP = "3x the real run's steps, or a time such as 90s or 10m. The default is 10x or three minutes."


@with_answers
def recommend(
    context: typer.Context,
    target: OptionalTarget = None,
    module: Module = None,
    steps: Steps = None,
    epochs: Epochs = None,
    batch_size: BatchSize = None,
    score: Score = None,
    maximize: Maximize = False,
    budget: Annotated[str | None, typer.Option(help=BUDGET_HELP)] = None,
    priority: Annotated[
        Priority | None,
        typer.Option(case_sensitive=False, help="What decides among near ties. The default is balanced."),
    ] = None,
    optimizers: Annotated[
        str | None,
        typer.Option(metavar="A,B,C", help="Race these and no others. pkg.module:Class is one of your own."),
    ] = None,
    memory: Annotated[
        str | None,
        typer.Option(metavar="8GB", help="No candidate may need more. The default is the device's."),
    ] = None,
    seed: Annotated[int | None, typer.Option(help="The default is 0.")] = None,
    device: Device = None,
    cluster: Cluster = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a .py, .json or .html file.")
    ] = None,
    force: Force = False,
    resume: Annotated[
        str | None, typer.Option(metavar="RUN", help="Go on with a stored run, or extend it.")
    ] = None,
    b: B = None,
    data: Data = None,
    as_json: Json = False,
    **answers: Any,
) -> None:
    """Race optimizers on a model, and say which to use and how sure that is."""
    from optadvisor import api
    from optadvisor.cli.result import print_advice
    from optadvisor.progress import progress_bar
    from optadvisor.report.files import edits_to_make
    from optadvisor.session.events import RunStarted

    started: list[str] = []
    try:
        with progress_bar() as draw:

            def listen(event: Event) -> None:
                if isinstance(event, RunStarted):
                    started.append(event.run)
                draw(event)

            advice = api.recommend(
                target,
                arguments=file_arguments(context, b, data),
                steps=steps,
                epochs=epochs,
                batch_size=batch_size,
                module=module,
                score=score,
                maximize=maximize,
                memory=memory,
                budget=budget,
                priority=priority,
                optimizers=optimizers,
                seed=seed,
                device=device,
                cluster=cluster,
                export=export,
                force=force,
                resume=resume,
                progress=Brief(listen),
                **answers,
            )
    except (KeyboardInterrupt, AdvisorError) as error:
        if isinstance(error, InputError) or not started:
            raise
        kept = f"What was measured is kept. To go on: optadvisor recommend --resume {started[0]}"
        raise AdvisorError(f"{str(error) or 'Interrupted.'} {kept}") from None

    if as_json:
        print(strict_json(advice))
    else:
        print_advice(advice)
    if export:
        print(f"\nWrote {export}.", *edits_to_make(advice, export), sep="\n", file=sys.stderr)
