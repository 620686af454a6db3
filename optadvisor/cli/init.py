"""`optadvisor init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from optadvisor.cli.options import Force, Json
from optadvisor.files import strict_json
from optadvisor.starters import Template, write_starter


def init(
    path: Annotated[Path, typer.Argument(metavar="[FILE]", help="Where to write it.")] = Path("model.py"),
    template: Annotated[Template, typer.Option(case_sensitive=False, help="The kind of job.")] = "plain",
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a starter: a model file, or for huggingface and lightning a script."""
    write_starter(path, template, force=force)
    if as_json:
        print(strict_json({"path": path, "template": template}))
    else:
        print(
            f"Wrote {path}. Put your own model in it, then run:\n  optadvisor check {shlex.quote(str(path))}"
        )
