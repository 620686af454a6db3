"""Files that were open before a layer began, and so still lead to the one below."""

import ctypes
import mmap
import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from optadvisor.isolation.system import libc

MAP_FIXED = 0x10


def reopener(is_shared: Callable[[Path], bool]) -> Callable[[], None]:
    """Note what is open now. The result opens the same names again, in whatever layer has begun since."""
    if sys.platform == "win32":  # a child inherits none
        return lambda: None
    files = [(handle, path) for handle, path in _open_files() if not is_shared(path)]
    maps = [(span, offset, path) for span, offset, path in _writable_maps() if not is_shared(path)]

    def reopen() -> None:
        for handle, path in files:
            _reopen(handle, path)
        for span, offset, path in maps:
            _map_again(span, offset, path)

    return reopen


def _open_files() -> list[tuple[int, Path]]:
    import fcntl

    found = []
    for handle in sorted(int(entry.name) for entry in Path("/dev/fd").iterdir()):
        with suppress(OSError):  # the listing's own
            facts = os.fstat(handle)
            if handle > 2 and stat.S_IFMT(facts.st_mode) in (stat.S_IFREG, stat.S_IFDIR) and facts.st_nlink:
                if sys.platform == "darwin":
                    path = Path(os.fsdecode(fcntl.fcntl(handle, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0")))
                else:
                    path = Path(f"/proc/self/fd/{handle}").readlink()
                if path.exists() and path.parts[1:2] not in (("proc",), ("sys",)):
                    found.append((handle, path))
    return found


def _reopen(handle: int, path: Path) -> None:
    """Files that are only read are opened again too, or forked trials would share one position in them."""
    import fcntl

    again = os.open(path, fcntl.fcntl(handle, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND))
    if path.is_file():
        os.lseek(again, os.lseek(handle, 0, os.SEEK_CUR), os.SEEK_SET)
    os.dup2(again, handle, inheritable=os.get_inheritable(handle))
    os.close(again)


def _writable_maps() -> list[tuple[range, int, Path]]:
    if sys.platform != "linux":
        return []
    found = []
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        if b" rw-s " in line:
            span, _, offset, _, _, *name = line.split(maxsplit=5)
            if name and (path := Path(os.fsdecode(name[0]))).is_file():
                found.append((range(*(int(end, 16) for end in span.split(b"-"))), int(offset, 16), path))
    return found


def _map_again(span: range, offset: int, path: Path) -> None:
    handle = os.open(path, os.O_RDWR)
    place = ctypes.c_void_p(span.start), ctypes.c_size_t(len(span))
    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | MAP_FIXED
    if libc().mmap(*place, access, flags, handle, ctypes.c_long(offset)) == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(path))
    os.close(handle)
