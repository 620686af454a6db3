"""Having the system deny every write outside some folders, to this process and to all that it starts.

Landlock on Linux and the sandbox on macOS need no privilege, and work where mount namespaces are forbidden.
"""

import ctypes
import json
import os
import struct
import sys
from collections.abc import Sequence
from pathlib import Path

from optadvisor.isolation.scratch import Scratch
from optadvisor.isolation.system import call, libc, succeeds_in_a_child

CREATE_RULESET, ADD_RULE, RESTRICT_SELF, PATH_BENEATH, NO_NEW_PRIVILEGES = 444, 445, 446, 1, 38
WRITE_FILE, REMOVE_AND_MAKE, REFER, TRUNCATE = 1 << 1, 0b1_1111_1111 << 4, 1 << 13, 1 << 14
DEVICES = (Path("/dev"), Path("/proc"))


def can_guard() -> bool:
    if sys.platform == "win32":
        return False
    with Scratch() as allowed, Scratch() as forbidden:

        def attempt() -> bool:
            guard([allowed.path])
            (allowed.path / "file").touch()
            try:
                (forbidden.path / "file").touch()
            except PermissionError:
                return True
            return False

        return succeeds_in_a_child(attempt)


def guard(writable: Sequence[Path]) -> None:
    folders = [folder for folder in (*writable, *DEVICES) if folder.is_dir()]
    (_sandbox if sys.platform == "darwin" else _landlock)(folders)


def _landlock(writable: Sequence[Path]) -> None:
    version = call("syscall", CREATE_RULESET, None, 0, 1)
    # The first version forbids every move between folders, and so cannot be used: it refuses REFER.
    rights = WRITE_FILE | REMOVE_AND_MAKE | REFER | (TRUNCATE if version >= 3 else 0)
    rules = call("syscall", CREATE_RULESET, struct.pack("Q", rights), 8, 0)
    for folder in writable:
        handle = os.open(folder, os.O_PATH)
        call("syscall", ADD_RULE, rules, PATH_BENEATH, struct.pack("=Qi", rights, handle), 0)
        os.close(handle)
    call("prctl", NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    call("syscall", RESTRICT_SELF, rules, 0)
    os.close(rules)


def _sandbox(writable: Sequence[Path]) -> None:
    system_caches = "/private/var/folders"  # where Metal keeps what it compiles
    allowed = " ".join(
        f"(subpath {json.dumps(str(folder), ensure_ascii=False)})" for folder in (*writable, system_caches)
    )
    profile = f"(version 1) (allow default) (deny file-write*) (allow file-write* {allowed})"
    if libc().sandbox_init(os.fsencode(profile), ctypes.c_uint64(0), ctypes.byref(ctypes.c_char_p())):
        raise PermissionError("The sandbox was refused.")
