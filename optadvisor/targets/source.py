"""Where a workload comes from."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, NamedTuple

from optadvisor.errors import InputError
from optadvisor.record import Record
from optadvisor.targets.recognition import REQUIRED, module_file, outline

DEFAULT_BATCH_SIZE = 64
MOST_STEPS = 100_000_000
MOST_FILE_BYTES = 10_000_000

Kind = Literal["model_file", "script", "trainer", "lightning"]


def built_in_probes() -> dict[str, Path]:
    folder = Path(str(files("optadvisor.probes")))
    return {path.stem.replace("_", "-"): path for path in sorted(folder.glob("[!_]*.py"))}


class Source(Record):
    """A model file or a script, and how it is to be run."""

    target: str  # a built-in probe's name, or an absolute path
    arguments: tuple[str, ...] = ()
    folder: str = "."  # the working folder
    steps: int | None = None
    epochs: float | None = None
    batch_size: int = DEFAULT_BATCH_SIZE
    in_memory: bool = False  # given as objects, so it cannot be loaded again
    kind: Kind = "model_file"
    module: str | None = None  # for a script that is run as `python -m MODULE`
    score: str | None = None  # for a script: the number that it prints after this label is the score
    maximize: bool = False

    @property
    def path(self) -> Path:
        return built_in_probes().get(self.target, Path(self.target))

    @property
    def name(self) -> str:
        return Path(self.target).name

    @property
    def short_target(self) -> str:
        """The target as one would type it in the working folder."""
        path = Path(self.target)
        return str(path.relative_to(self.folder)) if path.is_relative_to(self.folder) else self.target

    def as_words(self) -> list[str]:
        """What names it and its score on a command line."""
        named = ["-m", self.module] if self.module else [self.short_target]
        return [*named, *(["--score", self.score] if self.score else []), *["--maximize"] * self.maximize]


@dataclass(frozen=True, eq=False)
class Objects:
    """A model file's names, or a framework's `target` and what its training takes, as Python objects."""

    source: Source
    names: Mapping[str, Any] = field(repr=False)


class Runner(NamedTuple):
    """A kind of target's two jobs, named as text so that the caller need not import torch."""

    inspect: str  # (slot, origin, seed) -> Profile
    train: str  # (slot, origin, seed, profile, cohort) -> list[Outcome] | Mismatch

    @property
    def modules(self) -> tuple[str, ...]:
        """For a worker to import ahead of its jobs."""
        return (self.inspect.partition(":")[0],)


def runner_of(origin: Source | Objects) -> Runner:
    if (origin.source if isinstance(origin, Objects) else origin).kind != "model_file":
        return Runner(
            "optadvisor.trials.script.jobs:inspect_script", "optadvisor.trials.script.jobs:run_cohort"
        )
    return Runner("optadvisor.trials.inspection:inspect_workload", "optadvisor.trials.loop:run_cohort")


def check_length(steps: object, epochs: float | None, batch_size: int) -> None:
    if steps is not None and epochs is not None:
        raise InputError("Give the run's length as steps or as epochs, not both.")
    if steps is not None and (type(steps) is not int or not 1 <= steps <= MOST_STEPS):
        raise InputError(
            f"The number of steps must be a whole number from 1 to {MOST_STEPS:,}, not {steps!r}."
        )
    if epochs is not None and not 0 < epochs <= MOST_STEPS:
        raise InputError(f"The number of epochs must be above 0 and at most {MOST_STEPS:,}, not {epochs!r}.")
    if batch_size < 1:
        raise InputError(f"The batch size must be at least 1, not {batch_size}.")


def kind_of(target: object) -> Kind | None:
    """Of a framework's object, without importing the framework."""
    classes = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(target).__mro__}
    if ("transformers", "Trainer") in classes:
        return "trainer"
    return "lightning" if any(name == "LightningModule" for _, name in classes) else None


def find_source(
    target: str | Path | None,
    arguments: Sequence[str] = (),
    steps: int | None = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    *,
    module: str | None = None,
    score: str | None = None,
    maximize: bool = False,
) -> Source:
    """Check all that can be checked without running the file."""
    check_length(steps, epochs, DEFAULT_BATCH_SIZE if batch_size is None else batch_size)
    if (target is None) == (module is None):
        raise InputError(
            "Give one TARGET: a training script, a model file, a built-in probe such as digits, or -m MODULE."
        )
    kind: Kind = "model_file"
    if module is not None:
        target, kind = _python_file(_module_path(module)), "script"
    elif target not in built_in_probes():
        target = _python_file(Path(str(target)).expanduser())
        kind = _kind_of_file(target)
    source = Source(
        target=str(target),
        arguments=tuple(arguments),
        folder=str(Path.cwd()),
        steps=steps,
        epochs=epochs,
        batch_size=batch_size or DEFAULT_BATCH_SIZE,
        kind=kind,
        module=module,
        score=score,
        maximize=maximize,
    )
    check_options(source, batch_size)
    return source


def check_options(source: Source, batch_size: int | None) -> None:
    """Those that belong to another kind of target would be ignored."""
    if source.kind == "model_file" and (source.score is not None or source.maximize):
        raise InputError(
            "--score and --maximize are for scripts. A model file defines evaluate and MAXIMIZE."
        )
    if source.kind != "model_file" and batch_size is not None:
        raise InputError(f"{source.name} sets its own batch size. A script's own arguments go after `--`.")
    if source.score is not None and not source.score.strip():
        raise InputError("--score needs a label: the words that the script prints before its score.")
    if source.maximize and source.score is None:
        raise InputError("--maximize goes with --score LABEL, which says which number is to be high.")


def check_importable(classes: Sequence[str], source: Source) -> None:
    """Importing `train:MyOptimizer` must not run the training of an unguarded `train.py`."""
    for module in (name.partition(":")[0] for name in classes if ":" in name):
        path = module_file(module, [source.folder, str(source.path.parent)])
        if path and path.suffix == ".py":
            found = outline(_python_file(path))
            if not found.is_model_file and (found.trains or (found.hands_over and path == source.path)):
                raise InputError(
                    f"Importing {module} would run its training. Move the optimizer's class to a module of its own."
                )


def find_again(source: Source) -> None:
    """A stored run's file must still be there, and of the same kind."""
    if source.target not in built_in_probes():
        path = _python_file(source.path)
        if not source.module and _kind_of_file(path) != source.kind:
            was = "a script" if source.kind == "script" else "a model file"
            raise InputError(f"{source.short_target} has changed: it is no longer {was}. Start a new run.")


def _module_path(name: str) -> Path:
    places = [str(Path.cwd()), *sys.path]
    path = module_file(f"{name}.__main__", places) or module_file(name, places)
    if path is None or path.name == "__init__.py":
        raise InputError(f"There is no module {name!r} that `python -m` could run from {Path.cwd()}.")
    return path


def _kind_of_file(path: Path) -> Kind:
    found = outline(path)
    if found.does_nothing and found.missing and not found.is_model_file:
        raise InputError(
            f"{path.name} trains nothing, and does not define {REQUIRED[found.missing[0]]}. "
            "`optadvisor init` writes an example."
        )
    return "model_file" if found.is_model_file else "script"


def _python_file(path: Path) -> Path:
    try:
        size = path.stat().st_size
        if size > MOST_FILE_BYTES:
            raise InputError(f"{path} has {size:,} bytes, and a Python file may have {MOST_FILE_BYTES:,}.")
        if not path.is_file():
            raise InputError(f"{path} is not a file. Give a training script or a model file.")
        compile(path.read_bytes(), str(path), "exec")
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Give a training script, a model file (`optadvisor init` "
            f"writes one) or a built-in probe: {', '.join(built_in_probes())}."
        ) from error
    except (SyntaxError, ValueError) as error:
        line = f", line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        cause = getattr(error, "msg", error)
        raise InputError(f"{path}{line}: SyntaxError: {cause}. The file must be plain Python.") from error
    return path.resolve()
