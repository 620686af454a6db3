"""Writing files so that nothing is overwritten unasked or left half-written."""

import json
import os
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from platformdirs import user_data_path
from pydantic_core import to_jsonable_python

from optadvisor.errors import AdvisorError, InputError

Result = TypeVar("Result")
PAUSES = (0.01,) * 10 + (0.1,) * 20  # seconds
NOT_THE_USERS = (sysconfig.get_path("stdlib"), f"{Path(__file__).parent}{os.sep}", "<frozen", "<string>")


def home() -> Path:
    """The folder that holds stored runs and the lab's checkpoints."""
    return Path(os.environ.get("OPTADVISOR_HOME") or user_data_path("optadvisor")).expanduser()


def is_users(file: object) -> bool:
    """Whether this is a file of the user's own code, and not of Python, an installed library or ours."""
    if not isinstance(file, str) or file.endswith((".pyx", ".pxi")):
        return False
    return not file.startswith(NOT_THE_USERS) and "-packages" not in file


def strict_json(value: object) -> str:
    """JSON that any parser accepts: non-finite numbers become null."""
    lenient = json.dumps(to_jsonable_python(value, by_alias=True))
    return json.dumps(json.loads(lenient, parse_constant=lambda _: None), indent=2)


def check_writable(path: Path, *, force: bool) -> None:
    """Refuse a destination now, before the work that would be lost on it."""
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the name of a file.")
        if path.exists() and not force:
            raise InputError(f"{path} already exists. Choose another name, or pass --force to replace it.")
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose a folder that exists and that you can write to."
        ) from error


def write_atomically(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Leave either the whole new file or whatever was there before."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        patiently(lambda: draft.replace(path))
    except OSError as error:
        raise AdvisorError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        draft.unlink(missing_ok=True)


def patiently(action: Callable[[], Result]) -> Result:
    """Windows denies replacing a file while another process reads it, and reading it while it is replaced."""
    for pause in PAUSES:
        with suppress(PermissionError):
            return action()
        time.sleep(pause)
    return action()
