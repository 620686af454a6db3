"""Which files of a folder are the log of its run."""

import re
from collections.abc import Callable
from pathlib import Path

from optadvisor import labelled
from optadvisor.diagnose import mlflow
from optadvisor.errors import InputError
from optadvisor.wording import listed

_PARTS = labelled.TRAINING | labelled.HELD_OUT
_TEXT = (".csv", ".tsv", ".jsonl", ".log", ".out")
Runs = dict[Path, list[Path]]  # each run's folder, and the files to read


def is_event_file(path: Path) -> bool:
    return "tfevents" in path.name and path.suffix.lower() not in (".csv", ".json")


def files_in(folder: Path) -> list[Path]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    kinds: list[Callable[[list[Path]], Runs]] = [_lightning, _trainer, _tensorboard, _mlflow]
    found = [runs for kind in kinds if (runs := kind(files))]
    found = [{folder: runs[folder]} for runs in found if folder in runs] or found or [_others(files)]
    if not found[0]:
        raise InputError("The folder has no log that is known by its name. Name the log itself.")
    if len(found[0]) > 1:
        some = listed([str(run) for run in found[0]][:3])
        raise InputError(
            f"It holds {len(found[0])} logs, such as {some}. Name one, or the seeds of one set-up."
        )
    return next(iter(found[0].values()))


def _lightning(files: list[Path]) -> Runs:
    return {path.parent: [path] for path in files if path.name == "metrics.csv"}


def _trainer(files: list[Path]) -> Runs:
    """Each checkpoint holds the history so far, so the last one holds all that there is."""
    states = [path for path in files if path.name == "trainer_state.json"]
    saved_at = {path: re.fullmatch(r"checkpoint-(\d+)", path.parent.name) for path in states}
    checkpoints = sorted((int(step[1]), path) for path, step in saved_at.items() if step)
    runs = {path.parent.parent: [path] for _, path in checkpoints}
    return runs | {path.parent: [path] for path in states if not saved_at[path]}


def _tensorboard(files: list[Path]) -> Runs:
    """`add_scalars` and Keras spread one run over subfolders."""
    events = list(filter(is_event_file, files))
    folders = {path.parent for path in events}
    rests = [
        (folder.parent, tuple(word for word in terms if word not in _PARTS))
        for folder in folders
        if not _PARTS.isdisjoint(terms := labelled.words(folder.name))
    ]
    spread = folders | {parent for parent, rest in rests if rests.count((parent, rest)) > 1}
    runs: Runs = {}
    for path in events:
        runs.setdefault(path.parent.parent if path.parent.parent in spread else path.parent, []).append(path)
    return runs


def _mlflow(files: list[Path]) -> Runs:
    runs: Runs = {}
    for path in files:
        if (metrics := mlflow.folder_of(path)) and mlflow.is_metric_file(path):
            runs.setdefault(metrics.parent, []).append(path)
    return runs


def _others(files: list[Path]) -> Runs:
    return {path: [path] for path in files if path.suffix in _TEXT or path.match("*log*.txt")}
