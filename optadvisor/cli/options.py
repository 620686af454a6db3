"""Options that several commands share."""

from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]
Device = Annotated[
    str | None,
    typer.Option(help="cpu, mps, cuda, or several such as cuda:0,cuda:1. The default is a GPU if any."),
]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on this Ray cluster. 'local' starts a private one."),
]
