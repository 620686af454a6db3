"""The folders that a layer treats specially."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from optadvisor.isolation.scratch import make_for_now, scratch_home


@dataclass(frozen=True)
class Places:
    project: tuple[Path, ...]  # the working folder and the script's
    named: tuple[Path, ...]  # existing folders that hold, or will hold, what the arguments name
    caches: tuple[Path, ...]  # writes here are real
    hub: Path  # the usual cache of Hugging Face's models


def find_places(script: Path | None, arguments: Sequence[str]) -> Places:
    """Call it while a `Scratch` is held."""
    project = (Path.cwd(), *([script.resolve().parent] if script else []))
    named = []
    for argument in arguments:
        with suppress(OSError, ValueError, RuntimeError):  # not a path
            path = Path(argument.rpartition("=")[2]).expanduser().resolve()
            named.append(next(folder for folder in (path, *path.parents) if folder.is_dir()))
    caches = [cache for cache in _caches() if not any(is_within(folder, [cache]) for folder in project)]
    return Places(
        tuple(dict.fromkeys(project)), tuple(dict.fromkeys(named)), tuple(caches), _hugging_face("hub")
    )


def is_within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def downloads_folder() -> Path:
    return scratch_home() / "downloads"


def _setting(name: str, default: Path) -> Path:
    return Path(os.environ.get(name) or default).expanduser().resolve()


def user_home() -> Path:
    try:
        return Path.home()
    except RuntimeError:  # a container's user may have none
        return scratch_home()


def _cache_root() -> Path:
    return _setting("XDG_CACHE_HOME", user_home() / ".cache")


def _hugging_face(part: str) -> Path:
    """Not the whole of its folder, which also holds the user's token."""
    return _setting(f"HF_{part.upper()}_CACHE", _setting("HF_HOME", _cache_root() / "huggingface") / part)


def _caches() -> list[Path]:
    compilers = {
        "TORCHINDUCTOR_CACHE_DIR": scratch_home() / "compiled",  # its default is in the temporary folder
        "TORCH_EXTENSIONS_DIR": _cache_root() / "torch_extensions",
        "TRITON_CACHE_DIR": user_home() / ".triton" / "cache",
        "CUDA_CACHE_PATH": user_home() / ".nv" / "ComputeCache",
    }
    for name, usual in compilers.items():
        os.environ.setdefault(name, str(usual if usual.is_dir() else scratch_home() / usual.name))
    wanted = [
        downloads_folder(),
        *map(_hugging_face, ("hub", "datasets", "xet", "assets", "modules")),
        (_setting("TORCH_HOME", _cache_root() / "torch") / "hub").resolve(),
        *(_setting(name, usual) for name, usual in compilers.items()),
    ]
    for folder in wanted:
        with suppress(OSError):  # then the library could not write there either
            make_for_now(folder)
    return [folder for folder in wanted if os.access(folder, os.W_OK)]
