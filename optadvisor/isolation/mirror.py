"""A copy of the file system that is made only as far as it is written to.

At first the copy is one link to the original: a stand-in. Writing below a folder replaces its stand-in with a real
folder of stand-ins, and writing to a file replaces its stand-in with a copy. The copy is an ordinary tree on disk,
so native code and other programs find their way in it too, from a working folder that lies inside.
"""

# Strings, not Paths: this runs for every file that a script opens.
# ruff: noqa: PTH104, PTH105, PTH108, PTH109, PTH112, PTH113, PTH114, PTH115, PTH116, PTH117, PTH118, PTH120
# ruff: noqa: PTH208, PTH211

import errno
import os
import re
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePath

from filelock import FileLock

from optadvisor.isolation.system import call

MARK = "/././"  # starts a stand-in's target, which tells it from a link of the user's
MOST_LINKS = 40
# Copied at once, so that programs which we cannot redirect find a real file or folder to write to:
EARLY_ENTRIES, EARLY_BYTES, SMALL_FILE = 1_000, 2**24, 2**20
NEVER_EARLY = {".git", ".venv", "venv", "node_modules", "__pycache__"}
DEVICE = re.compile(r"/(proc|sys|dev(?!/shm))(/|$)|\\\\\.\\|(?i:nul)$")


class Mirror:
    def __init__(self, scratch: Path, shared: Iterable[Path], below: "Mirror | None" = None) -> None:
        self.scratch, self.shared, self._below = scratch, tuple(shared), below
        self._shared = {os.path.normcase(folder) for folder in self.shared}
        self._tops: dict[str, str] = {}  # where each drive's copy lies
        self._drives: dict[str, str] = dict(below._drives) if below else {}  # and the reverse, in any layer

    def find(self, path: str, follow: bool = True) -> str:
        """Where the content that `path` names lies now."""
        return self._walk(path, follow)[1]

    def own_entry(self, path: str, follow: bool = False) -> str:
        """The place in the copy where `path` may be made, removed or renamed."""
        name, _, is_shared = self._walk(path, follow)
        if is_shared:
            return name
        drive, *parts = PurePath(name).parts
        place = self._top(drive)
        for part in parts:
            self._unfold(place, part)
            place = os.path.join(place, part)
        self._unfold(place)
        return place

    def own_content(self, path: str, follow: bool = True, keep: bool = True) -> str:
        """The place in the copy where `path` may be written to. Without `keep`, it is about to be emptied."""
        place = self.own_entry(path, follow)
        original = _stands_for(place)
        if original and os.path.isfile(original):
            handle, draft = tempfile.mkstemp(dir=self.scratch)
            os.close(handle)
            if keep:
                shutil.copyfile(original, draft)
            shutil.copystat(original, draft)
            with self._alone():
                if _stands_for(place):
                    os.replace(draft, place)
        return place

    def copy_early(self, folder: Path) -> None:
        """Copy the small files of a project, nearest first."""
        waiting, entries, size = deque([self.own_entry(str(folder), follow=True)]), 0, 0
        while waiting:
            for entry in list(os.scandir(waiting.popleft())):
                with suppress(OSError):  # unreadable, or a link to nowhere
                    if (entry.is_symlink() and not _stands_for(entry.path)) or self._walk(entry.path, False)[
                        2
                    ]:
                        continue
                    if entry.is_dir() and entry.name not in NEVER_EARLY:
                        with os.scandir(entry) as listing:
                            count = len(list(islice(listing, EARLY_ENTRIES - entries + 1)))
                        if entries + count <= EARLY_ENTRIES:
                            entries += count
                            self._unfold(entry.path)
                            waiting.append(entry.path)
                    elif entry.is_file() and entry.stat().st_size <= min(SMALL_FILE, EARLY_BYTES - size):
                        size += max(entry.stat().st_size, EARLY_BYTES // EARLY_ENTRIES)
                        self.own_content(entry.path)

    def _walk(self, path: str, follow: bool) -> tuple[str, str, bool]:
        """The path as the user would spell it without links, where it lies, and whether writes to it are real."""
        whole = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
        for _ in range(MOST_LINKS + whole.count("..")):
            if DEVICE.match(path) or DEVICE.match(whole):
                return path, path, True
            name, *parts = PurePath(whole).parts
            place, is_shared = self._top(name), False
            place = _stands_for(place) or place
            for index, part in enumerate(parts, 1):
                if part == "..":
                    whole = os.path.join(os.path.dirname(name), *parts[index:])
                    break
                name, place = os.path.join(name, part), os.path.join(place, part)
                if name in self._drives:
                    whole = os.path.join(self._drives[name], *parts[index:])
                    break
                if os.path.normcase(name) in self._shared:
                    place, is_shared = name, True
                if not (target := _link_at(place)):
                    continue
                if not is_shared and (original := _stands_for(place)):
                    place = original
                elif follow or index < len(parts):
                    whole = os.path.join(os.path.dirname(name), target, *parts[index:])
                    break
            else:
                return name, place, is_shared
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)

    def _top(self, drive: str) -> str:
        if drive not in self._tops:
            top = os.path.join(self.scratch, "copy" + re.sub(r"\W", "", drive).upper())
            if not os.path.lexists(top):
                _stand_in(self._below._top(drive) if self._below else drive, top)
            self._tops[drive], self._drives[top] = top, drive
        return self._tops[drive]

    def _unfold(self, place: str, onward: str | None = None) -> None:
        """Of a folder that may be passed through but not listed, only the way `onward` is kept."""
        original = _stands_for(place)
        if not original or not os.path.isdir(original):
            return
        draft = tempfile.mkdtemp(dir=self.scratch)
        for name in os.listdir(original) if os.access(original, os.R_OK) else [onward] if onward else []:
            with suppress(FileNotFoundError, PermissionError):
                _stand_in(os.path.join(original, name), os.path.join(draft, name))
        with self._alone():
            if _stands_for(place):
                _swap(draft, place)

    def _alone(self) -> FileLock:
        """A loader's workers may all replace the same stand-in at once."""
        return FileLock(self.scratch / "copying")


def _link_at(place: str) -> str | None:
    try:
        return os.readlink(place)
    except (OSError, ValueError):
        return None


def _stands_for(place: str) -> str | None:
    target = _link_at(place)
    if sys.platform == "win32":  # where symbolic links need a privilege, junctions and hard links stand in
        if target:
            return None if os.path.islink(place) else target.removeprefix("\\\\?\\")
        return place if os.path.isfile(place) and os.stat(place).st_nlink > 1 else None
    return target[len(MARK) - 1 :] if target and target.startswith(MARK) else None


def _stand_in(original: str, place: str) -> None:
    if sys.platform == "win32":
        import _winapi

        if os.path.isdir(original):
            _winapi.CreateJunction(os.path.realpath(original), place)
        elif os.stat(original).st_dev == os.stat(os.path.dirname(place)).st_dev:
            os.link(original, place)
        else:
            shutil.copy2(original, place)
    else:
        os.symlink(_link_at(original) or MARK + original.lstrip("/"), place)


def _swap(folder: str, stand_in: str) -> None:
    """In one step where the system can, for a loader's workers may be reading through the stand-in."""
    at_working_folder, exchange = -100, 2
    with suppress(OSError, AttributeError):
        if sys.platform == "linux":
            call("renameat2", at_working_folder, Path(folder), at_working_folder, Path(stand_in), exchange)
        elif sys.platform == "darwin":
            call("renamex_np", Path(folder), Path(stand_in), exchange)
    if _link_at(stand_in):
        os.unlink(stand_in)
        os.rename(folder, stand_in)
