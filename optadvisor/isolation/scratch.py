"""The folders that take a probe's writes, and their removal."""

import getpass
import os
import secrets
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self

from filelock import FileLock

from optadvisor.errors import AdvisorError


@cache  # inside a layer the temporary folder is another one
def scratch_home() -> Path:
    # The usual folder on macOS has so long a name that sockets below it would exceed their limit.
    temporary = Path("/tmp" if sys.platform == "darwin" else tempfile.gettempdir()).resolve()
    user = getpass.getuser() if sys.platform == "win32" else os.geteuid()
    return temporary / f"optadvisor-{user}"


def _made_scratch_home() -> Path:
    home = scratch_home()
    home.mkdir(mode=0o700, exist_ok=True)
    if home.is_symlink() or (sys.platform != "win32" and home.stat().st_uid != os.geteuid()):
        raise PermissionError(0, "it belongs to someone else")
    return home


class Scratch:
    """A new folder for one layer. Its lock dies with its process, which is how a later one knows to remove it."""

    path: Path

    def __enter__(self) -> Self:
        try:
            home = _made_scratch_home()
            _sweep(home)
            self.path, self._owner = home / f"{secrets.token_hex(4)}.layer", os.getpid()
            self._lock = _lock_of(self.path)
            self._lock.acquire(timeout=10)
            with FileLock(home / "lock"):
                self.path.mkdir()
        except OSError as error:
            raise AdvisorError(
                f"Cannot keep a probe's files in {scratch_home()}: {error.strerror}. Set TMPDIR to another folder."
            ) from error
        return self

    def __exit__(self, *_: object) -> None:
        if os.getpid() == self._owner:  # a forked child may unwind through its parent's `with`
            _remove(self.path, self._lock)
            _remove_unused_folders(self.path.parent)


def sweep() -> None:
    """Remove the layers whose processes were killed."""
    _sweep(scratch_home())
    _remove_unused_folders(scratch_home())


def make_for_now(folder: Path) -> None:
    """Make a folder outside the scratch. If it stays empty, it goes with the last layer."""
    if missing := [str(path) for path in (folder, *folder.parents) if not path.exists()]:
        with (scratch_home() / "made").open("ab") as made:
            made.write(b"".join(os.fsencode(path) + b"\0" for path in missing))
        folder.mkdir(parents=True, exist_ok=True)


def _remove_unused_folders(home: Path) -> None:
    if not (home / "made").exists():
        return
    with suppress(OSError), FileLock(home / "lock"):
        if not any(home.glob("*.layer")):
            for folder in sorted((home / "made").read_bytes().split(b"\0"), reverse=True):
                with suppress(OSError):
                    Path(os.fsdecode(folder)).rmdir()
            (home / "made").unlink()


def _lock_of(folder: Path) -> FileLock:
    return FileLock(folder.with_suffix(".lock"), timeout=0, thread_local=False)


def _sweep(home: Path) -> None:
    for folder in home.glob("*.layer"):
        with suppress(OSError):  # in use
            lock = _lock_of(folder)
            lock.acquire()
            _remove(folder, lock)


def _remove(folder: Path, lock: FileLock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for parent, names, _ in os.walk(folder):  # what is left lies in folders that their owner may not change
        for path in (Path(parent, name) for name in names):
            with suppress(OSError):
                if stat.S_ISDIR(path.lstat().st_mode):
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()
