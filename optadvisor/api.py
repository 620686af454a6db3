"""`optadvisor.recommend`, which the command line calls too."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from optadvisor.errors import InputError
from optadvisor.events import Listener
from optadvisor.guide.answers import Answers
from optadvisor.progress import progress_bar
from optadvisor.report.advice import Advice
from optadvisor.report.files import check_destination
from optadvisor.request import Budget, Priority, Request, parse_optimizers
from optadvisor.session.runner import Session
from optadvisor.store.runs import open_run
from optadvisor.targets.source import DEFAULT_BATCH_SIZE, Objects, Source, check_length, find_source

FUNCTIONS = (
    "make_model",
    "train_dataloader",
    "compute_loss",
    "val_dataloader",
    "evaluate",
    "configure_optimizers",
    "param_groups",
)
CONSTANTS = ("MAXIMIZE", "ACCUMULATE", "CLIP_GRAD_NORM", "AUTOCAST")


def recommend(
    target: str | Path | None = None,
    *,
    arguments: Sequence[str] = (),
    steps: int | None = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    budget: str | None = None,
    priority: Priority | None = None,
    optimizers: str | Iterable[str] | None = None,
    seed: int | None = None,
    device: Any = None,
    cluster: str | None = None,
    export: str | Path | None = None,
    force: bool = False,
    resume: str | None = None,
    progress: bool | Listener = True,
    **names: Any,
) -> Advice:
    """Race optimizers on a model, and return the advice.

    Give a `target` (a model file or a built-in probe), or a model file's names as keywords: `make_model`,
    `train_dataloader`, `compute_loss` and the optional ones. A model or a loader may stand in for the function
    that would return it. The other arguments are the flags of `optadvisor recommend`.
    Raises `optadvisor.InputError` where the input is at fault.
    """
    file_steps = names.pop("STEPS", None)
    steps = file_steps if steps is None and epochs is None else steps
    check_length(steps, epochs, DEFAULT_BATCH_SIZE if batch_size is None else batch_size)
    answers = _stated(**{field: names.pop(field, None) for field in Answers.model_fields})
    given = _model_names(names)
    if given and (target is not None or cluster):
        raise InputError(
            "A model given as objects is trained in this process: it takes no target or cluster."
        )
    if not given and target is None and resume is None:
        raise InputError("Give a TARGET: a model file, or a built-in probe such as digits.")

    length = _stated(arguments=tuple(map(str, arguments)), steps=steps, epochs=epochs, batch_size=batch_size)
    if target is not None:
        length["target"] = find_source(target).target
    options = _stated(
        priority=priority, optimizers=parse_optimizers(optimizers), seed=seed, device=device and str(device)
    )
    allowed = Budget.parse(budget)
    run = None if resume is None else open_run(resume)
    if run:
        request = run.file.request
        for stored, stated in ((request.source, length), (request.answers, answers), (request, options)):
            _check_repeated(run.id, stored, stated)
    else:
        try:
            source = Source(
                **{"target": "your model", **length}, folder=str(Path.cwd()), in_memory=bool(given)
            )
            request = Request(source=source, answers=Answers(**answers), budget=allowed, **options)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"Bad {fault['loc'][0]} {fault['input']!r}: {fault['msg']}.") from None
    if export is not None:
        check_destination(Path(export).expanduser(), request.source, force=force)

    silent: Listener = progress if callable(progress) else lambda event: None
    with progress_bar() if progress is True else nullcontext(silent) as listener:
        session = Session(
            listener, cluster=cluster, objects=Objects(request.source, given) if given else None
        )
        try:
            advice = session.resume(run, allowed if budget else None) if run else session.start(request)
        finally:
            if given and (loaded := sys.modules.get("optadvisor.targets.model_file.workload")):
                loaded.close_workload()  # its copies and cached batches would stay in the caller's memory
    if export is not None:
        advice.export(export, force=force)
    return advice


def _stated(**values: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in values.items()
        if value is not None and value is not False and value != ()
    }


def _check_repeated(run: str, stored: object, stated: dict[str, Any]) -> None:
    for name, value in stated.items():
        if getattr(stored, name) != value:
            raise InputError(
                f"Run {run} was started with {name.replace('_', '-')} {getattr(stored, name)!r}, not {value!r}. "
                "Only the budget may differ on resuming."
            )


def _model_names(names: dict[str, Any]) -> dict[str, Any]:
    given = {name.upper() if name.upper() in CONSTANTS else name: value for name, value in names.items()}
    if unknown := given.keys() - {*FUNCTIONS, *CONSTANTS}:
        raise TypeError(f"recommend() got an unexpected keyword argument {min(unknown)!r}")
    for name in ("make_model", "train_dataloader", "val_dataloader"):
        value = given.get(name)
        is_model = hasattr(value, "named_parameters") and not isinstance(value, type)
        if value is not None and (is_model or not callable(value)):
            given[name] = _returning(value)
    return given


def _returning(value: object) -> Callable[[], object]:
    return lambda: value
