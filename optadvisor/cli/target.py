"""The options that say which script or model file to run, and how."""

from pathlib import Path
from typing import Annotated

import typer

from optadvisor.errors import InputError
from optadvisor.targets.source import built_in_probes

TARGET_HELP = (
    f"A training script, a model file, or a built-in probe: {', '.join(built_in_probes())}. "
    "Its own arguments follow --."
)

OptionalTarget = Annotated[str | None, typer.Argument(metavar="[TARGET]", help=TARGET_HELP)]
Steps = Annotated[int | None, typer.Option(help="The real run's length in optimizer updates.")]
Epochs = Annotated[float | None, typer.Option(help="The real run's length in epochs.")]
Module = Annotated[
    str | None,
    typer.Option("-m", "--module", metavar="MODULE", help="A script that is run as python -m MODULE."),
]
Score = Annotated[
    str | None,
    typer.Option(metavar="LABEL", help="For a script: its score is the number printed after this."),
]
Maximize = Annotated[bool, typer.Option("--maximize", help="With --score: higher is better.")]
BatchSize = Annotated[
    int | None, typer.Option(help="For a model file that returns a Dataset. The default is 64.")
]
B = Annotated[float | None, typer.Option("--b", help="For rosenbrock: the valley's steepness.")]
Data = Annotated[Path | None, typer.Option(metavar="DIR", help="For the CIFAR probes: where the data is.")]


def file_arguments(context: typer.Context, b: float | None, data: Path | None) -> list[str]:
    """What the file finds in `sys.argv`."""
    if b is not None and not 0 < b < float("inf"):
        raise InputError(f"--b must be a number above 0, not {b}.")
    if data is not None and not data.expanduser().exists():
        raise InputError(
            f"--data {data} does not exist. Give the folder that holds the data: for CIFAR-10, "
            "torchvision's files, or train/ and test/ folders of images by class."
        )
    handed_on = {"--b": b, "--data": data and data.expanduser().resolve()}
    given = [word for flag, value in handed_on.items() if value is not None for word in (flag, str(value))]
    return [*given, *context.obj]
