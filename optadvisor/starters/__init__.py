"""Files to start from: model files, and for the frameworks, which have loops of their own, scripts."""

from importlib.resources import files
from pathlib import Path
from typing import Literal

from optadvisor.errors import InputError
from optadvisor.files import check_writable, write_atomically

Template = Literal["plain", "huggingface", "timm", "lightning"]


def write_starter(path: Path, template: Template = "plain", *, force: bool = False) -> None:
    if path.suffix != ".py":
        raise InputError(f"A starter's name must end in .py, and {path} does not.")
    check_writable(path, force=force)
    write_atomically(path, (files(__name__) / f"{template}.py.txt").read_text(encoding="utf-8"))
