"""Options that several commands share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from optadvisor.guide.answers import Answers, flag_for

Json = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]
Run = Annotated[str | None, typer.Argument(metavar="[RUN]", help="The default is the latest.")]
Option = Annotated[str, typer.Option(metavar="ID", help="best, smallest-change or fastest.")]
Device = Annotated[
    str | None,
    typer.Option(help="cpu, mps, cuda, or several such as cuda:0,cuda:1. The default is a GPU if any."),
]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on this Ray cluster. 'local' starts a private one."),
]


def with_answers(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each of the guide's questions. They arrive in its `**` parameter."""
    signature = inspect.signature(command)
    flags = []
    for name, field in Answers.model_fields.items():
        option = typer.Option(flag_for(name), case_sensitive=False, help=field.description)
        annotation: Any = Annotated[field.annotation, option]
        command.__annotations__[name] = annotation
        flags.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation
            )
        )
    own = list(signature.parameters.values())[:-1]
    vars(command)["__signature__"] = signature.replace(parameters=[*own, *flags])
    return command
