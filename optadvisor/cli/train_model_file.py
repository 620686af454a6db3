"""`optadvisor train`, for a run whose target is a model file."""

import os
import sys
import time
from importlib.util import find_spec
from pathlib import Path

from optadvisor.errors import AdvisorError, InputError
from optadvisor.events import Progress
from optadvisor.execution.devices import parse_devices
from optadvisor.execution.interface import Job
from optadvisor.files import check_writable
from optadvisor.progress import progress_bar
from optadvisor.slot import Slot
from optadvisor.targets.source import Source, find_source
from optadvisor.trials.values import Heartbeat, Trial
from optadvisor.verdict.result import Findings, Recommendation
from optadvisor.wording import rate


def train_model_file(
    advice: Findings,
    recommendation: Recommendation,
    steps: int,
    output: Path | None,
    force: bool,
    device: str | None = None,
) -> None:
    source = advice.request.source
    output = output and output.expanduser().resolve()  # the model file runs in its own working folder
    _check(source, output, force)
    unsaved = "" if output else " The weights will not be saved: -o FILE does that."
    print(
        f"Training {source.name} with {recommendation.name} at lr {rate(recommendation.lr)} "
        f"for {steps:,} steps.{unsaved}",
        file=sys.stderr,
    )
    trial = Trial(settings=recommendation, steps=steps, seed=advice.request.seed)
    job = Job("optadvisor.trials.full_run:train_in_full", (source, advice.profile, trial, output))
    first: list[tuple[float, int]] = []

    def show(note: Heartbeat) -> None:
        first[:] = first or [(time.monotonic(), note.step)]
        spent, made = time.monotonic() - first[0][0], note.step - first[0][1]
        left = spent * (steps - note.step) / made if made else None
        draw(Progress("Training", note.step / steps, left, f"step {note.step:,}, loss {note.losses[0]:.4g}"))

    try:
        with progress_bar() as draw:
            trained = job(Slot(parse_devices(device or advice.request.device)[0], show))
    except KeyboardInterrupt:
        raise AdvisorError("Interrupted.") from None

    print(f"Trained for {steps:,} steps. The training loss ended at {trained.training_loss:.4g}.")
    if (scored := trained.validation) and scored.score is not None:
        score = -scored.score if advice.profile.maximize else scored.score
        print(f"On your validation data, the {advice.score_name} is {score:.4g}.")
    if output:
        print(f"Saved the model's state_dict to {output}.")


def _check(source: Source, output: Path | None, force: bool) -> None:
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise InputError(
            "A model file trains in one process. Run `optadvisor train` without torchrun, "
            "or use `optadvisor export` to put the advice into a distributed loop of your own."
        )
    find_source(source.target)
    if output is None:
        return
    if output == source.path:
        raise InputError(f"{output} is the model file itself. Choose another name for the weights.")
    if output.suffix == ".safetensors" and not find_spec("safetensors"):
        raise InputError(f"Writing {output.name} needs `pip install safetensors`. A .pt file needs nothing.")
    check_writable(output, force=force)
