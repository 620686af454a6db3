"""Sending a model file, and the Python files beside it, to other machines. Data is never sent."""

import os
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from optadvisor.errors import InputError

MOST_BYTES = 20_000_000
_COPY_VARIABLE = "OPTADVISOR_SHIPPED_CODE"


@dataclass(frozen=True)
class Shipment:
    folder: Path
    files: tuple[tuple[str, bytes], ...]


def pack(model_file: Path) -> Shipment:
    folder = model_file.parent
    packages = [path.parent for path in folder.glob("*/__init__.py")]
    paths = sorted(
        {model_file, *folder.glob("*.py"), *(path for package in packages for path in package.rglob("*.py"))}
    )
    if sum(path.stat().st_size for path in paths) > MOST_BYTES:
        raise InputError(
            f"The Python files in {folder} exceed {MOST_BYTES:,} bytes. Give the model file its own folder."
        )
    return Shipment(folder, tuple((str(path.relative_to(folder)), path.read_bytes()) for path in paths))


@cache
def unpack(shipment: Shipment) -> tempfile.TemporaryDirectory[str] | None:
    """On a worker: make a copy, unless this machine has the same files in the same place."""
    if all(
        (path := shipment.folder / name).is_file() and path.read_bytes() == code
        for name, code in shipment.files
    ):
        return None
    copy = tempfile.TemporaryDirectory(prefix="optadvisor-")  # kept alive by the cache
    for name, code in shipment.files:
        (path := Path(copy.name, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(code)
    os.environ[_COPY_VARIABLE] = copy.name
    return copy


def code_path(model_file: Path) -> Path:
    """Where this process finds a model file's text."""
    return Path(os.environ.get(_COPY_VARIABLE, model_file.parent), model_file.name)
