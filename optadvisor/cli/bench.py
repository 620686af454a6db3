"""`optadvisor bench`: the survey's experiments."""

import typer

bench = typer.Typer(help="Rerun the survey's experiments.", no_args_is_help=True)
