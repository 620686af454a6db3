"""The folder of stored runs."""

import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from optadvisor.errors import AdvisorError, InputError
from optadvisor.files import home, patiently, write_atomically
from optadvisor.record import Record
from optadvisor.request import Request
from optadvisor.store.run import RunFile, StoredRun


class RunSummary(Record):
    id: str
    status: Literal["running", "interrupted", "failed", "finished"]
    created: datetime | None = None
    target: str | None = None
    budget: str | None = None
    verdict: str | None = None
    optimizer: str | None = None
    error: str | None = None


def _folders() -> list[Path]:
    """Newest first: ids begin with the time."""
    return sorted((path for path in (home() / "runs").glob("[!.]*") if path.is_dir()), reverse=True)


def create_run(request: Request) -> StoredRun:
    now = datetime.now().astimezone()
    # In UTC and to the millisecond, so that the order of ids is the order of runs.
    moment = f"{datetime.fromtimestamp(now.timestamp(), UTC):%Y%m%d-%H%M%S-%f}"[:-3]
    folder = home() / "runs" / f"{moment}{secrets.token_hex(2)}"
    draft = folder.with_name(f".{folder.name}")
    try:
        draft.mkdir(parents=True)
        write_atomically(draft / "run.json", RunFile(created=now, request=request).model_dump_json(indent=1))
        patiently(lambda: draft.rename(folder))
    except OSError as error:
        raise AdvisorError(
            f"Cannot store the run in {folder.parent}: {error.strerror}. Set OPTADVISOR_HOME to another folder."
        ) from error
    return StoredRun(folder)


def open_run(name: str | None = None) -> StoredRun:
    """The run with this id, or this part of one. By default, the latest that has advice."""
    if name is None:
        matches = [folder for folder in _folders() if (folder / "advice.json").exists()][:1]
        if not matches:
            raise InputError(
                "There is no stored run with a result yet. Start one with `optadvisor recommend`."
            )
    else:
        matches = [folder for folder in _folders() if folder.name == name]
        matches = matches or [folder for folder in _folders() if name and name in folder.name]
    if len(matches) != 1:
        count = f"{len(matches)} runs match" if matches else "There is no run"
        raise InputError(f"{count} {name!r}. `optadvisor runs` lists them.")
    return StoredRun(matches[0])


def list_runs() -> list[RunSummary]:
    return [_summary(folder) for folder in _folders()]


def _summary(folder: Path) -> RunSummary:
    try:
        run = StoredRun(folder)
        advice = run.advice()
    except InputError as error:
        return RunSummary(id=folder.name, status="failed", error=str(error))
    return RunSummary(
        id=run.id,
        status=run.status,
        created=run.file.created,
        target=run.file.request.source.short_target,
        budget=str(run.file.request.budget),
        verdict=advice.verdict if advice else None,
        optimizer=advice.recommendation.optimizer if advice else None,
        error=run.file.error,
    )
