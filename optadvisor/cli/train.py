"""`optadvisor train`."""

import os
import pkgutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from optadvisor.cli.options import Device, Force, Option, Run
from optadvisor.errors import InputError
from optadvisor.targets.source import check_length, find_again


def train(
    context: typer.Context,
    run: Run = None,
    option: Option = "best",
    steps: Annotated[int | None, typer.Option(help="The run's length, if it is not the probed one.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="For a model file: save the weights."),
    ] = None,
    force: Force = False,
    device: Device = None,
) -> None:
    """Run your program for real, with the advice in place. Further arguments for a script follow --."""
    from optadvisor.report.options import offer_of
    from optadvisor.report.settings import describe
    from optadvisor.store.runs import open_run
    from optadvisor.verdict.recommendation import option_of

    check_length(steps, None, 1)
    advice = open_run(run).finished_advice()
    source, chosen = advice.request.source, option_of(advice, option)
    if source.in_memory:
        raise InputError(
            f"Run {advice.run} was given objects in Python. Call advice.apply(...) on a Trainer or a "
            "LightningModule, or train with what `optadvisor export` writes."
        )
    find_again(source)
    length = offer_of(chosen, advice).steps
    if source.kind == "model_file":
        if context.obj:
            raise InputError("A model file is trained with the arguments that it was raced with.")
        trainer = pkgutil.resolve_name("optadvisor.cli.train_model_file:train_model_file")
        trainer(advice, chosen.recommendation, steps or length, output, force, device)
        return
    if output or device:
        raise InputError(
            "A script saves its own weights and picks its own device. Its arguments follow `--`."
        )
    if length != advice.steps and steps is None:
        raise InputError(
            f"The fastest option is for a run of {length:,} steps, not {advice.steps:,}. Set the script's "
            f"length by its own arguments, after `--`, and add --steps {length}."
        )
    if os.environ.get("RANK", "0") == "0":
        print(
            f"optadvisor: Training {source.short_target} with {describe(chosen.recommendation, advice.profile)}.",
            file=sys.stderr,
        )
    source = source.model_copy(update={"arguments": (*source.arguments, *context.obj)})
    train_script = pkgutil.resolve_name(
        "optadvisor.trials.script.real_run:train_script"
    )  # which imports torch
    train_script(source, advice.profile, chosen.recommendation, steps, is_as_probed=not context.obj)
