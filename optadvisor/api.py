"""`optadvisor.recommend`, which the command line calls too, and `optadvisor.verify`."""

import random
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from optadvisor.errors import InputError
from optadvisor.events import Brief, Event, Listener
from optadvisor.guide.answers import Answers
from optadvisor.progress import progress_bar
from optadvisor.report.advice import Advice
from optadvisor.report.files import check_destination
from optadvisor.request import Budget, Priority, Request, parse_memory, parse_optimizers
from optadvisor.session.events import Verifying
from optadvisor.session.runner import Session
from optadvisor.store.runs import open_run
from optadvisor.targets.source import (
    DEFAULT_BATCH_SIZE,
    Kind,
    Objects,
    Source,
    check_importable,
    check_length,
    check_options,
    find_source,
    kind_of,
)

FUNCTIONS = (
    "make_model",
    "train_dataloader",
    "compute_loss",
    "val_dataloader",
    "evaluate",
    "configure_optimizers",
    "param_groups",
    "candidates",
)
CONSTANTS = ("MAXIMIZE", "ACCUMULATE", "CLIP_GRAD_NORM", "AUTOCAST")
FIT_ARGUMENTS = ("trainer", "datamodule", "train_dataloaders", "val_dataloaders", "ckpt_path")
NAMES_OF_OBJECTS = {
    "model_file": "your model",
    "trainer": "your Trainer",
    "lightning": "your LightningModule",
}
# What holds copies, batches or processes, and would keep them in the caller's memory.
CLOSERS = {
    "optadvisor.targets.model_file.workload": "close_workload",
    "optadvisor.trials.script.jobs": "close_scripts",
}


@contextmanager
def _leaving_no_mark() -> Iterator[None]:
    state = random.getstate()  # some libraries draw on it as they are imported
    try:
        yield
    finally:
        for module, closer in CLOSERS.items():
            if loaded := sys.modules.get(module):
                getattr(loaded, closer)()
        random.setstate(state)


@_leaving_no_mark()
def recommend(
    target: Any = None,
    *,
    module: str | None = None,
    score: str | None = None,
    maximize: bool | None = None,
    memory: str | None = None,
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

    The `target` is the path of a training script or a model file, a built-in probe, a Hugging Face `Trainer`,
    or a `LightningModule` with what its `fit` would take: `trainer`, `datamodule`, `train_dataloaders` and so on.
    Or give a model file's names as keywords: `make_model`, `train_dataloader`, `compute_loss` and the optional
    ones. A model or a loader may stand in for the function that would return it.
    The other arguments are the flags of `optadvisor recommend`.
    Raises `optadvisor.InputError` where the input is at fault.
    """
    file_steps = names.pop("STEPS", None)
    steps = file_steps if steps is None and epochs is None else steps
    check_length(steps, epochs, DEFAULT_BATCH_SIZE if batch_size is None else batch_size)
    answers = _stated(**{field: names.pop(field, None) for field in Answers.model_fields})
    if target is None and names and maximize is not None:
        names["MAXIMIZE"], maximize = maximize, None
    kind, given = _objects(target, names)
    if given and (module or cluster or (kind == "model_file" and target is not None)):
        raise InputError(
            "A model given as objects is trained on this machine: it takes no target or cluster."
        )

    stated = _stated(arguments=tuple(map(str, arguments)), steps=steps, epochs=epochs, batch_size=batch_size)
    stated |= _stated(module=module, score=score, maximize=maximize)
    if given:
        stated |= {"target": NAMES_OF_OBJECTS[kind], "kind": kind, "in_memory": True}
    elif target is not None or module or resume is None:
        stated |= find_source(target, module=module).model_dump(include={"target", "kind"})
    options = _stated(
        priority=priority,
        optimizers=parse_optimizers(optimizers),
        seed=seed,
        device=device and str(device),
        memory=parse_memory(memory),
    )
    allowed = Budget.parse(budget)
    run = None if resume is None else open_run(resume)
    if run:
        request = run.file.request
        for stored, values in ((request.source, stated), (request.answers, answers), (request, options)):
            _check_repeated(run.id, stored, values)
    else:
        try:
            source = Source(**stated, folder=str(Path.cwd()))
            request = Request(source=source, answers=Answers(**answers), budget=allowed, **options)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"Bad {fault['loc'][0]} {fault['input']!r}: {fault['msg']}.") from None
        check_options(source, batch_size)
        check_importable(request.optimizers, source)
    if export is not None:
        check_destination(Path(export).expanduser(), request.source, force=force)

    with _listening(progress) as listener:
        objects = Objects(request.source, given) if given else None
        session = Session(
            listener if callable(progress) else Brief(listener), cluster=cluster, objects=objects
        )
        advice = session.resume(run, allowed if budget else None) if run else session.start(request)
    if export is not None:
        advice.export(export, force=force)
    return advice


@_leaving_no_mark()
def verify(
    run: Advice | str | None = None,
    target: Any = None,
    *,
    option: str = "best",
    seeds: int | None = None,
    cluster: str | None = None,
    progress: bool | Listener = True,
    **names: Any,
) -> Advice:
    """Train the advice and the baseline at full length on fresh seeds, and return the advice that follows.

    `run` is the latest by default. One that was given objects needs them again, as `recommend` took them.
    """
    stored = open_run(run.run if isinstance(run, Advice) else run)
    source, (kind, given) = stored.file.request.source, _objects(target, names)
    if given:
        _check_repeated(stored.id, source, {"target": NAMES_OF_OBJECTS[kind]})
    with _listening(progress) as draw:

        def listen(event: Event) -> None:
            if progress is True and isinstance(event, Verifying):
                print(event, file=sys.stderr)
            draw(event)

        session = Session(listen, cluster=cluster, objects=Objects(source, given) if given else None)
        return session.verify(stored, option, seeds)


def _listening(progress: bool | Listener) -> AbstractContextManager[Listener]:
    silent: Listener = progress if callable(progress) else lambda event: None
    return progress_bar() if progress is True else nullcontext(silent)


def _objects(target: Any, names: dict[str, Any]) -> tuple[Kind, dict[str, Any]]:
    """What was given in Python, if anything was."""
    if target is None or isinstance(target, str | Path):
        return "model_file", _model_names(names)
    if (kind := kind_of(target)) is None:
        raise InputError(
            f"A {type(target).__name__} is no target. Give a path, a Hugging Face Trainer or a LightningModule, "
            "or a model as make_model= with train_dataloader= and compute_loss=."
        )
    given = {f"{name}s" if f"{name}s" in FIT_ARGUMENTS else name: value for name, value in names.items()}
    _refuse_unknown(given, FIT_ARGUMENTS if kind == "lightning" else ())
    return kind, {"target": target, **given}


def _refuse_unknown(given: dict[str, Any], known: Sequence[str]) -> None:
    if unknown := given.keys() - set(known):
        raise TypeError(f"recommend() got an unexpected keyword argument {min(unknown)!r}")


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
    _refuse_unknown(given, (*FUNCTIONS, *CONSTANTS))
    for name in ("make_model", "train_dataloader", "val_dataloader"):
        value = given.get(name)
        is_model = hasattr(value, "named_parameters") and not isinstance(value, type)
        if value is not None and (is_model or not callable(value)):
            given[name] = _returning(value)
    return given


def _returning(value: object) -> Callable[[], object]:
    return lambda: value
