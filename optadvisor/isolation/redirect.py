"""Sending the paths that a script uses to their places in a `Mirror`, where the system will not do it for us."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit
from urllib.request import url2pathname

from optadvisor.isolation.mirror import DEVICE, Mirror
from optadvisor.isolation.patching import Patch, argument
from optadvisor.isolation.places import is_within
from optadvisor.isolation.refusals import WRITE_REMEDY, refuse

Use = Literal["read", "look", "make", "move", "enter", "change", "replace"]
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

# What each function does to the paths among its arguments: the position, the name and the use of each.
PATH_FIRST: dict[Use, str] = {
    "read": "stat access listdir statvfs getxattr listxattr",
    "look": "lstat readlink",
    "make": "mkdir mkfifo mknod",
    "move": "remove unlink rmdir",
    "enter": "chdir",
    "change": "chmod chown lchown utime truncate setxattr removexattr chflags",
}
USES: dict[tuple[str, str], list[tuple[int, str, Use]]] = {
    **{("os", name): [(0, "path", use)] for use, names in PATH_FIRST.items() for name in names.split()},
    ("os", "rename"): [(0, "src", "move"), (1, "dst", "move")],
    ("os", "replace"): [(0, "src", "move"), (1, "dst", "move")],
    ("os", "link"): [(0, "src", "change"), (1, "dst", "make")],
    ("os", "symlink"): [(1, "dst", "make")],
    # On Windows these do not go through the functions above.
    **{
        ("ntpath", name): [(0, "path", "read")]
        for name in ("exists", "isdir", "isfile")
        if sys.platform == "win32"
    },
    ("_winapi", "CopyFile2"): [(0, "existing_file_name", "read"), (1, "new_file_name", "replace")],
    # These open their files in C, C++ or Rust.
    ("torch.serialization", "save"): [(1, "f", "replace")],
    ("torch.serialization", "load"): [(0, "f", "read")],
    ("torch.jit", "save"): [(1, "f", "replace")],
    ("torch.jit", "load"): [(0, "f", "read")],
    ("torch.jit", "RecursiveScriptModule.save"): [(0, "f", "replace")],
    ("safetensors", "serialize_file"): [(1, "filename", "replace")],
    ("safetensors", "safe_open"): [(0, "filename", "read")],
    ("tokenizers", "Tokenizer.save"): [(0, "path", "replace")],
    ("tokenizers", "Tokenizer.from_file"): [(0, "path", "read")],
    ("pyarrow.parquet.core", "ParquetWriter.__init__"): [(0, "where", "replace")],
    ("pyarrow.parquet.core", "read_table"): [(0, "source", "read")],
    ("pandas.io.parquet", "to_parquet"): [(1, "path", "replace")],
    ("pandas.io.parquet", "read_parquet"): [(0, "path", "read")],
    ("pyarrow.feather", "write_feather"): [(1, "dest", "replace")],
    **{("polars", f"DataFrame.write_{kind}"): [(0, "file", "replace")] for kind in ("csv", "parquet", "ipc")},
    **{("polars", f"read_{kind}"): [(0, "source", "read")] for kind in ("csv", "parquet", "ipc")},
    ("pyarrow", "memory_map"): [(0, "path", "read")],
    ("cv2", "imwrite"): [(0, "filename", "replace")],
    ("cv2", "imread"): [(0, "filename", "read")],
}
# The events that Python raises before it changes a file, with the arguments that name one.
CHANGES = {
    **dict.fromkeys(("os.remove", "os.rmdir", "os.mkdir"), ((0,), False)),
    **dict.fromkeys(("open", "os.truncate"), ((0,), True)),
    "os.rename": ((0, 1), False),
}


class Redirector:
    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror
        self._thread = threading.local()
        self._folders: dict[int, str] = {}  # the paths of descriptors, for calls that are relative to one

    def patches(self) -> list[Patch]:
        return [
            *(Patch(module, name, partial(self._call, uses)) for (module, name), uses in USES.items()),
            Patch("builtins", "open", partial(self._open_by_mode, "file")),
            Patch("h5py", "File.__init__", partial(self._open_by_mode, "name")),
            Patch("os", "open", self._open_by_flags),
            Patch("os", "scandir", self._scan),
            Patch("sqlite3", "connect", self._connect),
        ]

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Let this thread see the disk as it is."""
        before, self._thread.is_suspended = self._is_suspended, True
        try:
            yield
        finally:
            self._thread.is_suspended = before

    def place(self, path: str, use: Use, follow: bool = True) -> str:
        with self.suspended():
            if use in ("read", "look"):
                return self.mirror.find(path, follow and use == "read")
            if use in ("change", "replace"):
                return self.mirror.own_content(path, follow, keep=use == "change")
            if use == "make" and os.path.lexists(found := self.mirror.find(path, follow=False)):
                return found  # to fail as it should, without unfolding a folder of data
            return self.mirror.own_entry(path, follow=use == "enter")

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Stop a change that came by none of the wrapped functions."""
        if event not in CHANGES or self._is_suspended or (event == "open" and not arguments[2] & WRITING):
            return
        positions, follow = CHANGES[event]
        for named in (arguments[position] for position in positions):
            if isinstance(named, int) or DEVICE.match(os.fsdecode(named)):
                continue
            with self.suspended():
                path = Path(os.fsdecode(named))
                real = path.resolve() if follow else path.parent.resolve() / path.name
                is_harmless = is_within(real, self.mirror.shared) or (
                    event == "os.mkdir" and os.path.lexists(real)
                )
            if not is_harmless:
                refuse(f"change {real}", WRITE_REMEDY)

    @property
    def _is_suspended(self) -> bool:
        return getattr(self._thread, "is_suspended", False)

    def _call(
        self, uses: list[tuple[int, str, Use]], original: Any, /, *arguments: Any, **options: Any
    ) -> Any:
        if self._is_suspended:
            return original(*arguments, **options)
        placed, given = list(arguments), {}
        for position, name, use in uses:
            path = argument(arguments, options, position, name)
            if not isinstance(path, str | bytes | os.PathLike) or not os.fspath(path) or "://" in str(path):
                continue
            whole = os.fsdecode(path)
            for key in ("dir_fd", f"{name}_dir_fd"):
                if options.get(key) in self._folders:
                    whole = os.path.join(self._folders[options.pop(key)], whole)  # noqa: PTH118
            place: str | bytes = self.place(whole, use, options.get("follow_symlinks", True))
            place = os.fsencode(place) if isinstance(os.fspath(path), bytes) else place
            given[place] = os.fspath(path)
            if position < len(placed):
                placed[position] = place
            else:
                options[name] = place
        try:
            return original(*placed, **options)
        except OSError as error:
            if error.filename in given:
                error.filename = given[error.filename]
            raise

    def _open_by_mode(self, name: str, original: Any, /, *arguments: Any, **options: Any) -> Any:
        mode = set(str(argument(arguments, options, 1, "mode", "r")))
        use: Use = "change" if mode & set("ax+-") else "read"
        use = "replace" if "w" in mode and "-" not in mode else use
        if options.get("opener"):  # which comes to os.open by itself, and may be given a mere folder
            with_opener = partial(_resumed, self, options.pop("opener"), self._is_suspended)
            with self.suspended():
                return original(*arguments, opener=with_opener, **options)
        return self._call([(0, name, use)], original, *arguments, **options)

    def _open_by_flags(self, original: Any, /, path: Any, flags: int, *rest: Any, **options: Any) -> int:
        use: Use = "replace" if flags & os.O_TRUNC else "change" if flags & WRITING else "read"
        folder = self._folders.get(options.get("dir_fd", -1), "")
        handle = self._call([(0, "path", use)], original, path, flags, *rest, **options)
        if not self._is_suspended:
            self._folders[handle] = str(Path(folder, os.fsdecode(path)).absolute())
        return handle

    def _scan(self, original: Any, /, path: Any = None) -> Any:
        if self._is_suspended or (isinstance(path, int) and path not in self._folders):
            return original(path)
        folder = self._folders[path] if isinstance(path, int) else os.fspath("." if path is None else path)
        listing = self._call([(0, "path", "read")], original, folder)
        return _Listing(listing, folder, is_by_descriptor=isinstance(path, int))

    def _connect(self, original: Any, /, database: Any, *rest: Any, **options: Any) -> Any:
        name = os.fsdecode(database)
        address = urlsplit(name) if name.startswith("file:") else None
        path = url2pathname(address.path) if address else name
        if path not in ("", ":memory:") and not (address and "mode=memory" in address.query):
            self.place(f"{path}-wal", "change")
            self.place(f"{path}-shm", "change")
            self.place(f"{path}-journal", "change")
            database = self.place(path, "change")
            database = f"{Path(database).as_uri()}?{address.query}" if address else database
        return original(database, *rest, **options)


def _resumed(redirector: Redirector, opener: Callable[..., int], is_suspended: bool, *arguments: Any) -> int:
    redirector._thread.is_suspended = is_suspended
    return opener(*arguments)


class _Listing:
    """What `os.scandir` returns, under the name that the script asked for."""

    def __init__(self, entries: Any, folder: Any, is_by_descriptor: bool) -> None:
        self._entries, self._folder, self._is_by_descriptor = entries, folder, is_by_descriptor
        self.close = entries.close

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> "_Entry":
        return _Entry(next(self._entries), self._folder, self._is_by_descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Entry:
    """An `os.DirEntry` for which a stand-in is the thing itself, not a link to it."""

    def __init__(self, entry: os.DirEntry[Any], folder: Any, is_by_descriptor: bool) -> None:
        self._entry, self._whole = entry, os.path.join(folder, entry.name)  # noqa: PTH118
        self.name, self.path = entry.name, entry.name if is_by_descriptor else self._whole

    def __fspath__(self) -> Any:
        return self.path

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

    def is_junction(self) -> bool:
        return False

    def is_symlink(self) -> bool:
        return self._entry.is_symlink() and os.path.islink(self._whole)  # noqa: PTH114

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        if self.is_symlink():
            return follow_symlinks and os.path.isdir(self._whole)  # noqa: PTH112
        return self._entry.is_dir()

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        if self.is_symlink():
            return follow_symlinks and os.path.isfile(self._whole)  # noqa: PTH113
        return self._entry.is_file()

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self._whole, follow_symlinks=follow_symlinks)  # noqa: PTH116
