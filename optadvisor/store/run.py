"""One stored run: a folder of small files, each written whole or not at all."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Literal, TypeVar

from filelock import FileLock, Timeout
from pydantic import ValidationError

from optadvisor.errors import AdvisorError, InputError
from optadvisor.files import patiently, write_atomically
from optadvisor.record import Record
from optadvisor.report.advice import Advice
from optadvisor.request import Request
from optadvisor.search.journal import Lap
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import CohortRecord

FORMAT = 2
Stored = TypeVar("Stored", bound=Record)


class RunFile(Record):
    format: Literal[1, 2] = 2
    created: datetime
    request: Request
    profile: Profile | None = None
    laps: tuple[Lap, ...] = ()
    error: str | None = None


class StoredRun:
    """The race's journal. Only the holder of its lock writes to it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.id = folder, folder.name
        self.file = self._read(RunFile, folder / "run.json")
        self._records: dict[str, CohortRecord] | None = None

    @property
    def log(self) -> Path:
        return self.folder / "workers.log"

    @property
    def laps(self) -> tuple[Lap, ...]:
        return self.file.laps

    @property
    def is_finished(self) -> bool:
        """Whether the race is over. Its advice stands while a verification is under way."""
        raced = [lap for lap in self.laps if not lap.verify]
        return bool(raced) and raced[-1].finished and self._advice_path.exists()

    @property
    def status(self) -> Literal["running", "interrupted", "failed", "finished"]:
        try:
            with FileLock(self.folder / "lock", timeout=0):
                return "finished" if self.is_finished else "failed" if self.file.error else "interrupted"
        except Timeout:
            return "running"
        except OSError:  # a store that cannot be written to has no writer
            return "finished" if self.is_finished else "interrupted"

    @contextmanager
    def held(self) -> Iterator[None]:
        """The system releases the lock however its holder ends, which is how `status` knows."""
        lock = FileLock(self.folder / "lock", timeout=1)  # `status` takes it for an instant
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"Run {self.id} is still running in another process.") from None
        except OSError as error:
            raise AdvisorError(f"Cannot write to {self.folder}: {error.strerror}.") from error
        try:
            self.file, self._records = self._read(RunFile, self.folder / "run.json"), None
            yield
        finally:
            lock.release()

    def update(self, **changes: object) -> None:
        changed = self.file.model_copy(update=changes)
        write_atomically(self.folder / "run.json", changed.model_dump_json(indent=1))
        self.file = changed

    def adopt(self, profile: Profile) -> None:
        """Store the profile that further probes will use, in today's format.

        An older format's search cannot be replayed: its unfinished lap is closed, and a new one builds on its probes.
        """
        laps = self.laps
        if laps and not self.is_finished:
            last = laps[-1]
            onward = Lap(budget=last.budget, priority=last.priority, slots=last.slots)
            laps = (*laps[:-1], last.model_copy(update={"finished": True}), onward)
        self.update(format=FORMAT, profile=profile, laps=laps)

    def update_lap(self, **changes: object) -> None:
        self.update(laps=(*self.laps[:-1], self.laps[-1].model_copy(update=changes)))

    def records(self) -> list[CohortRecord]:
        return [record for _, record in sorted(self._loaded().items())]

    def add(self, record: CohortRecord) -> None:
        name = f"cohort-{record.lap:03}-{record.round:04}-{record.index:04}.json"
        write_atomically(self.folder / name, record.model_dump_json())
        self._loaded()[name] = record

    def advice(self) -> Advice | None:
        """The advice as it was given, which a later version's ranking must not change."""
        return self._read(Advice, self._advice_path) if self._advice_path.exists() else None

    def finished_advice(self) -> Advice:
        if self.is_finished and (advice := self.advice()):
            return advice
        remedy = self.file.error or f"Finish it with `optadvisor recommend --resume {self.id}`."
        raise InputError(f"Run {self.id} has not finished. {remedy}")

    def save_advice(self, advice: Advice) -> None:
        write_atomically(self._advice_path, advice.model_dump_json())

    @property
    def _advice_path(self) -> Path:
        return self.folder / "advice.json"

    def _loaded(self) -> dict[str, CohortRecord]:
        if self._records is None:
            paths = self.folder.glob("cohort-*.json")
            self._records = {path.name: self._read(CohortRecord, path) for path in paths}
        return self._records

    def _read(self, kind: type[Stored], path: Path) -> Stored:
        try:
            content = json.loads(patiently(path.read_bytes))
            written_as = content.get("format") if isinstance(content, dict) else None
            if isinstance(written_as, int) and written_as > FORMAT:
                raise InputError(
                    f"Run {self.id} is in format {written_as}, from a newer optadvisor; "
                    f"this one reads up to format {FORMAT}. Upgrade optadvisor to open it."
                )
            return kind.model_validate(content)
        except (OSError, ValueError, RecursionError) as error:
            cause = "it is not as optadvisor wrote it" if isinstance(error, ValidationError) else error
            raise InputError(f"Run {self.id} is damaged: cannot read {path}: {cause}.") from error
