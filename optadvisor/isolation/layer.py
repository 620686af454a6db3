"""Choosing the means of isolation, and putting this process into a layer."""

import errno
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from optadvisor.errors import AdvisorError, InputError
from optadvisor.isolation import downloads, overlay, patching, trackers
from optadvisor.isolation.guard import can_guard, guard
from optadvisor.isolation.handles import reopener
from optadvisor.isolation.mirror import Mirror
from optadvisor.isolation.places import Places, find_places, is_within
from optadvisor.isolation.programs import Programs
from optadvisor.isolation.redirect import Redirector
from optadvisor.isolation.refusals import expect_denials
from optadvisor.isolation.scratch import Scratch, scratch_home
from optadvisor.isolation.system import succeeds_in_a_child

Means = Literal["overlay", "mirror", "unguarded"]
DESCRIPTIONS: dict[Means, str] = {
    "overlay": "Every write goes to a throw-away overlay.",
    "mirror": "Writes go to a throw-away copy, and the system denies any other.",
    "unguarded": "Writes go to a throw-away copy. This system cannot deny those of native code that is unknown to us.",
}


@dataclass
class _Layer:
    means: Means
    places: Places
    scratch: Path
    redirector: Redirector | None = None


_current: _Layer | None = None


def enter(scratch: Path, script: Path | None = None, arguments: Sequence[str] = ()) -> None:
    """Send all later writes of this process and its children to `scratch`, for good.

    Call it in a new process, before any thread starts. A fork may call it once more, for a layer of its own.
    """
    try:
        if _current:
            _deepen(_current, scratch)
        else:
            _begin(scratch, find_places(script, arguments))
    except OSError as error:
        raise AdvisorError(f"Cannot keep the probe away from your files: {error}.") from error


def describe(script: Path | None = None, arguments: Sequence[str] = ()) -> str:
    if _current:
        return DESCRIPTIONS[_current.means]
    with Scratch():
        return DESCRIPTIONS[_choose(find_places(script, arguments))]


def name_inside(path: Path) -> Path:
    """The name to give a script for its own file, so that what native code writes beside it is diverted too."""
    return Path(_current.redirector.place(str(path), "change")) if _current and _current.redirector else path


def _choose(places: Places) -> Means:
    best = os.environ.get("OPTADVISOR_ISOLATION") or "overlay"
    if best not in DESCRIPTIONS:
        raise InputError(f"OPTADVISOR_ISOLATION is {best!r}. Use one of {', '.join(DESCRIPTIONS)}.")
    if best == "overlay" and sys.platform == "linux":
        with Scratch() as first, Scratch() as second:
            if succeeds_in_a_child(lambda: overlay.try_overlay(first.path, second.path, places)):
                return "overlay"
    return "mirror" if best != "unguarded" and can_guard() else "unguarded"


def _begin(scratch: Path, places: Places) -> None:
    global _current
    layer = _Layer(_choose(places), places, scratch)
    reopen = reopener(lambda path: is_within(path, (scratch_home(), *places.caches)))
    sys.dont_write_bytecode = True  # it would be thrown away
    if layer.means == "overlay" and not _is_alone():
        layer.means = "mirror" if can_guard() else "unguarded"
    if layer.means == "overlay":
        overlay.enter_overlay(scratch, places)
    else:
        layer.redirector = Redirector(Mirror(scratch, (scratch_home(), *places.caches)))
        _move_into_mirror(layer, layer.redirector)
    _current = layer
    _patch(layer)
    reopen()


def _is_alone() -> bool:
    """A namespace would hold this thread only, and only root may make one beside threads of native code."""
    return threading.active_count() == 1 and (
        os.geteuid() == 0 or len(list(Path("/proc/self/task").iterdir())) == 1
    )


def _deepen(layer: _Layer, scratch: Path) -> None:
    below, layer.scratch = layer.scratch, scratch
    shared = (scratch_home(), *layer.places.caches)
    # What lies directly in a scratch folder is the caller's. Deeper down are the script's own files.
    reopen = reopener(lambda path: is_within(path, shared) and not is_within(path.parent.parent, [below]))
    if redirector := layer.redirector:
        with redirector.suspended():
            redirector.mirror = Mirror(scratch, (scratch, *layer.places.caches), redirector.mirror)
            _move_into_mirror(layer, redirector)
    else:
        overlay.enter_overlay(scratch, layer.places)
    reopen()


def _move_into_mirror(layer: _Layer, redirector: Redirector) -> None:
    mirror = redirector.mirror
    for folder in layer.places.project:
        mirror.copy_early(folder)
    os.chdir(mirror.own_entry(str(Path.cwd())))
    (temporary := layer.scratch / "t").mkdir()
    tempfile.tempdir = str(temporary)
    os.environ.update(dict.fromkeys(("TMPDIR", "TEMP", "TMP"), tempfile.tempdir), PWD=str(Path.cwd()))
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    if layer.means == "mirror":
        with suppress(*[PermissionError] if sys.platform == "darwin" and _current else []):  # it has one only
            guard(mirror.shared)


def _patch(layer: _Layer) -> None:
    def hand_down(original: Callable[[str], dict[str, Any]], name: str) -> dict[str, Any]:
        return {"layer": _Inheritance(layer), **original(name)}

    patches = [
        *trackers.silence(),
        *downloads.patches(layer.places),
        patching.Patch("multiprocessing.spawn", "get_preparation_data", hand_down),
    ]
    if redirector := layer.redirector:
        patches += redirector.patches()
        patches += Programs(redirector, layer.places.project, layer.means == "mirror").patches()
        sys.addaudithook(redirector.audit)
        expect_denials(*[errno.EACCES, errno.EPERM] if layer.means == "mirror" else [])
    else:
        patches += overlay.PATCHES
        expect_denials(errno.EROFS, errno.EOVERFLOW, errno.EBUSY)
    patching.apply(patches)


@dataclass
class _Inheritance:
    """Unpickled by a process that multiprocessing spawns, before it runs any of the script."""

    layer: _Layer

    def __reduce__(self) -> tuple[Any, ...]:
        layer = self.layer
        return _rejoin, (
            layer.means,
            layer.places,
            layer.scratch,
            layer.redirector and layer.redirector.mirror,
        )


def _rejoin(means: Means, places: Places, scratch: Path, mirror: Mirror | None) -> None:
    global _current
    if not _current:
        _current = _Layer(means, places, scratch, Redirector(mirror) if mirror else None)
        _patch(_current)
