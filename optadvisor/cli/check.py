"""`optadvisor check`."""

import typer

from optadvisor.cli.options import Device, Json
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
from optadvisor.files import strict_json
from optadvisor.targets.source import find_source
from optadvisor.wording import columns


def check(
    context: typer.Context,
    target: OptionalTarget = None,
    module: Module = None,
    steps: Steps = None,
    epochs: Epochs = None,
    batch_size: BatchSize = None,
    score: Score = None,
    maximize: Maximize = False,
    device: Device = None,
    b: B = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Take a few steps of a script or a model file, validate, and say what was understood."""
    from optadvisor.execution.devices import local_workers
    from optadvisor.progress import progress_bar
    from optadvisor.report.preview import understood
    from optadvisor.session.runner import Session

    arguments = file_arguments(context, b, data)
    source = find_source(
        target, arguments, steps, epochs, batch_size, module=module, score=score, maximize=maximize
    )
    with progress_bar() as listener:
        profile = Session(listener).check(source, device)
    facts = understood(profile, local_workers(profile, device))
    if as_json:
        print(strict_json({"target": source.target, **profile.model_dump(), "summary": facts}))
    else:
        print(f"{source.short_target} is ready to race.\n")
        print(
            columns(
                [
                    [label if not at else "", line]
                    for label, lines in facts.items()
                    for at, line in enumerate(lines)
                ]
            )
        )
