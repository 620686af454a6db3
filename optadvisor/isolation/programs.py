"""Other programs that a script starts in a `Mirror`. They inherit its working folder, but not the redirection."""

import os
import re
import subprocess
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from optadvisor.files import is_users
from optadvisor.isolation.patching import Patch
from optadvisor.isolation.places import is_within
from optadvisor.isolation.redirect import Redirector
from optadvisor.isolation.refusals import refuse

WORD = re.compile(r"""(?<![^\s=<>])(?:"[^"$`]*"|'[^']*'|[^\s"'=<>|&;()$`]+)""")
LARGEST_COPY = 2**28  # bytes; a larger file that a command names is more likely read than written
INSTALLED = [Path(name) for name in ("/usr", "/bin", "/sbin", "/lib", "/etc", sys.prefix, sys.base_prefix)]
ONLY_READS = re.compile(
    r"(git (rev-parse|describe|log|diff|show|status)|nvidia-smi|nvcc --version|hostname|uname|cls|clear)\b[^<>|&;`$]*"
)


class Programs:
    def __init__(self, redirector: Redirector, project: tuple[Path, ...], is_guarded: bool) -> None:
        self._redirector, self._project, self._is_guarded = redirector, project, is_guarded

    def patches(self) -> list[Patch]:
        return [Patch("subprocess", "Popen.__init__", self._start), Patch("os", "system", self._start)]

    def _start(self, original: Any, /, *arguments: Any, **options: Any) -> Any:
        command = arguments[0] if arguments else options.pop("args", None) or options.pop("command")
        is_line = isinstance(command, str | bytes | os.PathLike)
        words = [os.fsdecode(word) for word in ([command] if is_line else command)]
        if not self._is_guarded and _is_started_by_user() and not ONLY_READS.fullmatch(" ".join(words)):
            refuse(
                f"run `{' '.join(words)}`",
                "This system cannot stop another program from writing. Do that step in Python, or beforehand.",
            )
        folder = os.fsdecode(options.get("cwd") or ".")
        if options.get("cwd"):
            options["cwd"] = self._redirector.place(folder, "enter")
        if re.search(r"\bgit\b", words[0]):  # which refreshes its index even when it is only asked something
            for parent in (here := Path(folder).absolute(), *here.parents):
                if (parent / ".git" / "index").is_file():
                    for name in ("index", "HEAD"):  # and which refuses a HEAD that is a link
                        self._redirector.place(str(parent / ".git" / name), "change")
        if is_line:
            return original(self._line(words[0], folder), *arguments[1:], **options)
        is_shell = Path(words[0]).name in ("sh", "bash", "zsh")
        words[1:] = [(self._line if is_shell else self._word)(word, folder) for word in words[1:]]
        return original(words, *arguments[1:], **options)

    def _line(self, line: str, folder: str) -> str:
        def moved(match: re.Match[str]) -> str:
            word = match[0].strip("\"'")
            place = self._word(word, folder)
            return match[0] if place == word else match[0].replace(word, place)

        return WORD.sub(moved, line)

    def _word(self, word: str, folder: str) -> str:
        """Make a real place for whatever the word may name, and name that place if the word is absolute."""
        option, equals, name = word.rpartition("=") if word.startswith("-") else ("", "", word)
        with suppress(OSError, ValueError):  # not a path
            path = Path(folder, name)
            if path.is_absolute():
                is_program = (
                    path.is_file() and path.parent.name == "bin"
                )  # it may look for its files beside itself
                is_installed = is_within(path, INSTALLED) and not is_within(path, self._project)
                if is_installed or is_program or len(path.parts) < 3 or not Path(*path.parts[:2]).is_dir():
                    return word
            is_large = path.is_file() and path.stat().st_size > LARGEST_COPY
            place = self._redirector.place(str(path), "enter" if is_large else "change")
            if path.is_dir():
                with self._redirector.suspended():
                    self._redirector.mirror.copy_early(path)
            return option + equals + place if Path(name).is_absolute() else word
        return word


def _is_started_by_user() -> bool:
    """Libraries start compilers, and ask about the machine. Those write only to caches."""
    passed = (str(Path(__file__).parent), subprocess.__file__, "<frozen os>", os.__file__)
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
    return is_users(next(name for name in files if not name.startswith(passed) and "wrapt" not in name))
