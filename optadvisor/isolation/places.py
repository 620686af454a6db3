"""The folders that a layer treats specially."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from optadvisor.isolation.scratch import scratch_home


@dataclass(frozen=True)
class Places:
    project: tuple[Path, ...]  # the working folder and the script's
    named: tuple[Path, ...]  # existing folders that hold, or will hold, what the arguments name
    caches: tuple[Path, ...]  # writes here are real


def find_places(script: Path | None, arguments: Sequence[str]) -> Places:
    project = (Path.cwd(), *([script.resolve().parent] if script else []))
    named = []
    for argument in arguments:
        with suppress(OSError, ValueError, RuntimeError):  # not a path
            path = Path(argument.rpartition("=")[2]).expanduser().resolve()
            named.append(next(folder for folder in (path, *path.parents) if folder.is_dir()))
    caches = [cache for cache in _caches() if not any(is_within(folder, [cache]) for folder in project)]
    return Places(tuple(dict.fromkeys(project)), tuple(dict.fromkeys(named)), tuple(caches))


def is_within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def downloads_folder() -> Path:
    return scratch_home() / "downloads"


def _caches() -> list[Path]:
    def setting(name: str, default: Path) -> Path:
        return Path(os.environ.get(name) or default).expanduser()

    root = setting("XDG_CACHE_HOME", Path.home() / ".cache")
    hugging_face = setting("HF_HOME", root / "huggingface")  # not all of it: it also holds the user's token
    wanted = [
        downloads_folder(),
        # Its default lies in the temporary folder, which is thrown away.
        Path(os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(scratch_home() / "compiled"))),
        setting("TORCH_HOME", root / "torch") / "hub",
        *(
            setting(f"HF_{part.upper()}_CACHE", hugging_face / part)
            for part in ("hub", "datasets", "xet", "assets", "modules")
        ),
    ]
    for folder in wanted:
        with suppress(OSError):  # then the library could not write there either
            folder.mkdir(parents=True, exist_ok=True)
    if_there = [
        setting("TRITON_CACHE_DIR", Path.home() / ".triton" / "cache"),
        setting("CUDA_CACHE_PATH", Path.home() / ".nv" / "ComputeCache"),
        setting("TORCH_EXTENSIONS_DIR", root / "torch_extensions"),
    ]
    return [folder.resolve() for folder in (*wanted, *if_there) if os.access(folder, os.W_OK)]
