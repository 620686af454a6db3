"""Where a workload comes from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, NamedTuple

from optadvisor.errors import InputError
from optadvisor.record import Record
from optadvisor.targets.script.recognition import REQUIRED, outline

DEFAULT_BATCH_SIZE = 64
MOST_STEPS = 100_000_000
MOST_FILE_BYTES = 10_000_000

Kind = Literal["model_file", "script", "trainer", "lightning"]


def built_in_probes() -> dict[str, Path]:
    folder = Path(str(files("optadvisor.probes")))
    return {path.stem.replace("_", "-"): path for path in sorted(folder.glob("[!_]*.py"))}


class Source(Record):
    """A model file, and how it is to be loaded."""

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


@dataclass(frozen=True, eq=False)
class Objects:
    """A model file's names, given as Python objects."""

    source: Source
    names: Mapping[str, Any] = field(repr=False)


class Runner(NamedTuple):
    """A kind of target's two jobs, named as text so that the caller need not import torch."""

    inspect: str  # (slot, origin, seed) -> Profile
    train: str  # (slot, origin, seed, profile, cohort) -> list[Outcome] | Mismatch


def runner_of(origin: Source | Objects) -> Runner:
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


def find_source(
    target: str | Path,
    arguments: Sequence[str] = (),
    steps: int | None = None,
    epochs: float | None = None,
    batch_size: int | None = None,
) -> Source:
    """Check all that can be checked without running the file."""
    batch_size = DEFAULT_BATCH_SIZE if batch_size is None else batch_size
    check_length(steps, epochs, batch_size)
    if target not in built_in_probes():
        target = _model_file(Path(target).expanduser())
        if not (found := outline(target)).is_model_file:
            lack = REQUIRED[found.missing[0]] if found.missing else "a model file's names without training"
            raise InputError(f"{target.name} does not define {lack}. `optadvisor init` writes an example.")
    return Source(
        target=str(target),
        arguments=tuple(arguments),
        folder=str(Path.cwd()),
        steps=steps,
        epochs=epochs,
        batch_size=batch_size,
    )


def _model_file(path: Path) -> Path:
    try:
        size = path.stat().st_size
        if size > MOST_FILE_BYTES:
            raise InputError(f"{path} has {size:,} bytes, and a model file may have {MOST_FILE_BYTES:,}.")
        if not path.is_file():
            raise InputError(f"{path} is not a file. Give a model file: `optadvisor init` writes one.")
        compile(path.read_bytes(), str(path), "exec")
    except OSError as error:
        raise InputError(
            f"Cannot read the model file {path}: {error.strerror}. Give a Python file (`optadvisor init` "
            f"writes one) or a built-in probe: {', '.join(built_in_probes())}."
        ) from error
    except (SyntaxError, ValueError) as error:
        line = f", line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        cause = getattr(error, "msg", error)
        raise InputError(f"{path}{line}: SyntaxError: {cause}. A model file is plain Python.") from error
    return path.resolve()
