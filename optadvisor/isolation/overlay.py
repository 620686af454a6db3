"""Linux's own means: a private view of the file system, in which every folder lies under an overlay.

The view is built from nothing in the scratch folder, so whatever is not mounted on purpose cannot be written to.
"""

import errno
import os
import re
import shutil
import struct
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import count, islice
from pathlib import Path
from typing import Any

from optadvisor.isolation.patching import Patch
from optadvisor.isolation.places import Places, is_within, user_home
from optadvisor.isolation.scratch import scratch_home
from optadvisor.isolation.system import call

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_BIND, MS_REC, MS_PRIVATE, MNT_DETACH = 0x1000, 0x4000, 0x40000, 2
SYS_MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1
ROOT, SHARED_MEMORY = Path("/"), Path("/dev/shm")
KERNEL = (Path("/dev"), Path("/proc"), Path("/sys"))
SOCKETS = (Path("/run"), Path("/var/lib/sss"))  # a service's socket does not answer through an overlay
REMOVABLE = Path("/run/media")
LARGEST_COPY = 2**20  # bytes, of a file that lies beside a mount point and so under no overlay
ENTRIES_CHECKED = 200


def enter_overlay(scratch: Path, places: Places) -> None:
    folder = Path.cwd()
    _unshare()
    view = _View(scratch, places)
    try:
        view.build(places)
        os.chroot(view.root)
    except BaseException:
        call(
            "umount2", view.root, MNT_DETACH
        )  # or removing the scratch from here would empty the shared caches
        raise
    os.chdir(folder)


def try_overlay(first: Path, second: Path, places: Places) -> bool:
    """Whether two layers take writes wherever the script is likely to make them. Changes this process for good."""
    if any(kind == "autofs" and not is_within(path, KERNEL) for path, (kind, _) in _mounts().items()):
        return False  # what is mounted on demand would never appear in the view
    folders = [
        folder
        for folder in (*places.project, *places.named)
        if os.access(folder, os.W_OK) and not is_within(folder, KERNEL)
    ]
    user = os.geteuid()
    writable = [
        path
        for folder in folders
        for path in islice(folder.iterdir(), ENTRIES_CHECKED)
        if os.access(path, os.W_OK) and folder in places.project
    ]
    enter_overlay(first, places)
    # A user's own namespace knows no other user or group, and cannot copy what belongs to one.
    if user and any((path.lstat().st_uid, path.lstat().st_gid) != (user, os.getegid()) for path in writable):
        return False
    if not all(os.access(path, os.W_OK) for path in writable):
        return False
    enter_overlay(second, places)
    for folder in folders:
        tempfile.TemporaryFile(dir=folder).close()
    return True


def _move(rename: Callable[..., None], *arguments: Any, **options: Any) -> None:
    """An overlay will not rename a folder of the user's, nor move a file to another overlay."""
    try:
        rename(*arguments, **options)
    except OSError as error:
        if error.errno != errno.EXDEV or options.get("src_dir_fd") or options.get("dst_dir_fd"):
            raise
        source, target = Path(os.fsdecode(error.filename)), Path(os.fsdecode(error.filename2))
        with tempfile.TemporaryDirectory(dir=target.parent) as beside:
            copy = Path(beside, "copy")
            if source.is_dir() and not source.is_symlink():
                rename(shutil.copytree(source, copy, symlinks=True), target)
                shutil.rmtree(source)
            else:
                rename(shutil.copy2(source, copy, follow_symlinks=False), target)
                source.unlink()


PATCHES = (Patch("os", "rename", _move), Patch("os", "replace", _move))


def _unshare() -> None:
    try:
        call("unshare", CLONE_NEWNS)
    except PermissionError:
        user, group = os.geteuid(), os.getegid()
        call("unshare", CLONE_NEWUSER | CLONE_NEWNS)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    call("mount", None, ROOT, None, MS_REC | MS_PRIVATE, None)


def _mounts() -> dict[Path, tuple[str, bool]]:
    """Each mount point's kind of file system, and whether it is read-only."""
    found = {}
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        _, escaped, kind, options, *_ = line.split(b" ")
        name = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), escaped)
        found[Path(os.fsdecode(name))] = (kind.decode(), b"ro" in options.split(b","))
    return found


class _View:
    def __init__(self, scratch: Path, places: Places) -> None:
        self.root, self._scratch, self._numbers = scratch / "view", scratch, count()
        self._likely = (*places.project, *places.named, user_home().resolve(), Path("/var/tmp"))
        shared = (scratch_home(), *places.caches)
        self._mounts = {  # and whether each stays read-only
            path: is_read_only
            for path, (_, is_read_only) in _mounts().items()
            if not is_within(path, (*shared, *SOCKETS)) or path.is_relative_to(REMOVABLE)
        } | {folder: True for folder in SOCKETS if folder.is_dir()}
        self.root.mkdir()
        self._bind(self.root, self.root, flags=0)

    def build(self, places: Places) -> None:
        self._cover(ROOT)
        # CUDA's multi-process service talks to its clients through this folder and through shared memory.
        service = Path(os.environ.get("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps"))
        if service.is_dir():
            self._share(service.resolve())
        elif SHARED_MEMORY.is_dir():
            self._cover_shared_memory()
        self._share(scratch_home(), flags=0)  # without the view itself, which lies in it
        for cache in places.caches:
            with suppress(FileNotFoundError):  # removed since, as unused
                self._share(cache)

    def _cover(self, path: Path) -> None:
        """Make `path` and all below it appear in the view, with no way to change the original."""
        below = [point for point in self._mounts if path in point.parents]
        nearest = [point for point in below if not any(other in point.parents for other in below)]
        if path in KERNEL:
            self._share(path)
            return
        if self._mounts.get(path) or not path.is_dir():
            self._show(path)
        elif not self._overlay(path, self._scratch):
            if below and os.access(path, os.R_OK | os.X_OK):  # only root may overlay a folder that has mounts
                self._cover_each(path)
                return
            self._show(path)
        for point in nearest:
            if os.access(point, os.F_OK):
                self._cover(point)

    def _share(self, path: Path, flags: int = MS_REC) -> None:
        self._bind(path, self._inside(path), flags)

    def _cover_shared_memory(self) -> None:
        """Loaders pass their batches through it, so its layer must be in memory too."""
        memory = self._scratch / "memory"
        memory.mkdir()
        call("mount", b"tmpfs", memory, b"tmpfs", 0, None)
        if not self._overlay(SHARED_MEMORY.resolve(), memory):
            raise OSError(errno.ENOTSUP, f"{SHARED_MEMORY} takes no overlay")

    def _cover_each(self, folder: Path) -> None:
        for path in folder.iterdir():
            inside = self._inside(path)
            with suppress(FileNotFoundError):  # gone since it was listed
                if path.is_symlink():
                    inside.symlink_to(path.readlink())
                elif path.is_dir():
                    inside.mkdir()
                    if path != scratch_home():
                        self._cover(path)
                elif path.is_file() and os.access(path, os.R_OK) and path.stat().st_size <= LARGEST_COPY:
                    shutil.copy2(path, inside)
                else:
                    inside.touch()
                    self._show(path)

    def _overlay(self, folder: Path, store: Path) -> bool:
        number = next(self._numbers)
        upper, work = store / f"upper{number}", store / f"work{number}"
        upper.mkdir()
        work.mkdir()
        for likely in self._likely:  # the overlay could not itself copy a parent that belongs to root
            if likely.is_relative_to(folder) and os.access(likely, os.W_OK):
                (upper / likely.relative_to(folder)).mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack, suppress(OSError):
            options = ["userxattr", "volatile"]  # or unmounting would flush the whole disk
            for role, path in (("lowerdir", folder), ("upperdir", upper), ("workdir", work)):
                handle = os.open(path, os.O_PATH)  # a name could hold the options' separators
                stack.callback(os.close, handle)
                options.append(f"{role}=/proc/self/fd/{handle}")
            call("mount", b"overlay", self._inside(folder), b"overlay", 0, ",".join(options).encode())
            return True
        return False

    def _show(self, path: Path) -> None:
        self._share(path)
        attributes = struct.pack("4Q", MOUNT_ATTR_RDONLY, 0, 0, 0)
        inside = self._inside(path)
        call("syscall", SYS_MOUNT_SETATTR, AT_FDCWD, inside, AT_RECURSIVE, attributes, len(attributes))

    def _inside(self, path: Path) -> Path:
        return self.root / path.relative_to(ROOT)

    def _bind(self, source: Path, target: Path, flags: int) -> None:
        call("mount", source, target, None, MS_BIND | flags, None)
