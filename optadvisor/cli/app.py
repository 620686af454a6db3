"""The `optadvisor` command: finds the subcommand and turns errors into exit codes."""

import io
import pkgutil
import sys
from pathlib import Path

import typer

from optadvisor.errors import AdvisorError, InputError
from optadvisor.targets.source import built_in_probes

# Named as text, so that a command imports only what it needs.
COMMANDS = {
    "recommend": "optadvisor.cli.recommend:recommend",
    "guide": "optadvisor.cli.guide:guide",
    "init": "optadvisor.cli.init:init",
    "check": "optadvisor.cli.check:check",
    "train": "optadvisor.cli.train:train",
    "verify": "optadvisor.cli.verify:verify",
    "runs": "optadvisor.cli.runs:runs",
    "export": "optadvisor.cli.export:export",
    "optimizers": "optadvisor.cli.optimizers:optimizers",
    "diagnose": "optadvisor.cli.diagnose:diagnose",
    "bench": "optadvisor.cli.bench:bench",
}
HELP = """Which optimizer, with which settings, should I train this PyTorch model with?

With no command, `optadvisor [TARGET]` opens the walkthrough.
Try `optadvisor recommend train.py --epochs 12` on your own script, or `optadvisor recommend digits`."""


def build_app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(help=HELP)(lambda: None)
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        command = pkgutil.resolve_name(COMMANDS[name])
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def wants_walkthrough(arguments: list[str]) -> bool:
    if not arguments:
        return True
    first = arguments[0]
    is_target = (
        first in ("-m", "--module")
        or first.endswith(".py")
        or Path(first).is_file()
        or first in built_in_probes()
    )
    return first not in COMMANDS and is_target


def main() -> None:
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # a redirected stream may lack some characters, as cp1252 does
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments, for_model_file = sys.argv[1:], []
    if "--" in arguments:
        end = arguments.index("--")
        arguments, for_model_file = arguments[:end], arguments[end + 1 :]
    try:
        if wants_walkthrough(arguments):
            app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
            app.command()(pkgutil.resolve_name("optadvisor.cli.walkthrough:walkthrough"))
        else:
            app = build_app(arguments)
        app(arguments, prog_name="optadvisor", obj=for_model_file)
    except AdvisorError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
