"""`optadvisor export`."""

from pathlib import Path
from typing import Annotated

import typer

from optadvisor.cli.options import Force, Json
from optadvisor.errors import InputError
from optadvisor.files import strict_json

OPTION_HELP = "best (the default), smallest-change or fastest."


def export(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .py, .json or .html file.")
    ],
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="The default is the latest.")] = None,
    optimizer: Annotated[
        str | None, typer.Option(metavar="ID", help="Any candidate that was measured.")
    ] = None,
    option: Annotated[str | None, typer.Option(metavar="ID", help=OPTION_HELP)] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a stored run's settings or its report."""
    from optadvisor.report.files import edits_to_make
    from optadvisor.store.runs import open_run

    stored = open_run(run)
    advice = stored.advice()
    if advice is None:
        remedy = stored.file.error or f"Finish it with `optadvisor recommend --resume {stored.id}`."
        raise InputError(f"Run {stored.id} has no result: its status is {stored.status}. {remedy}")
    advice.export(output, optimizer=optimizer, option=option, force=force)
    edits = edits_to_make(advice, output, optimizer, option)
    if as_json:
        print(strict_json({"run": stored.id, "path": output} | ({"edits": edits} if edits else {})))
    else:
        print(f"Wrote {output} from run {stored.id}.", *(f"- {edit}" for edit in edits), sep="\n")
