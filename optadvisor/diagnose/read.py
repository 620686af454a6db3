"""From a path to the loss curves in it."""

import json
import re
from pathlib import Path

from optadvisor.diagnose.curves import Curve, curves_in
from optadvisor.diagnose.delimited import read_delimited
from optadvisor.diagnose.json_logs import read_json
from optadvisor.diagnose.table import Table
from optadvisor.errors import InputError
from optadvisor.wording import listed

MAX_BYTES = 10**9
_EVENTS = "*tfevents*"
_JSON = re.compile(r'^\s*\{|\A\s*\[\s*[-\d{\["NI\]]', re.MULTILINE)
_KNOWN_NAMES = ("metrics.csv", "trainer_state.json", _EVENTS)


def read_log(path: Path, column: str | None = None) -> list[Curve]:
    """The training loss in a file or a run's folder: one curve, or one for each run that it holds."""
    try:
        return curves_in(_table(_files_in(path) if path.is_dir() else [path]), column)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _files_in(folder: Path) -> list[Path]:
    for search in (folder.glob, folder.rglob):
        for name in _KNOWN_NAMES:
            # Keras keeps validation scalars, under the same tags, in a folder of their own.
            found = sorted(path for path in search(name) if path.parent != folder / "validation")
            runs = sorted({str(path.parent) for path in found})
            if len(runs) > 1:
                raise InputError(
                    f"It holds {len(runs)} logs, such as {listed(runs[:3])}. "
                    "Name one, or the seeds of one set-up."
                )
            if found:
                return found
    raise InputError("The folder has no metrics.csv, trainer_state.json or event file. Name the log itself.")


def _table(paths: list[Path]) -> Table:
    if sum(path.stat().st_size for path in paths) > MAX_BYTES:
        raise InputError("It is larger than the limit of 1 GB. Export the step and loss columns alone.")
    if paths[0].match(_EVENTS) and paths[0].suffix.lower() not in (".csv", ".json"):
        from optadvisor.diagnose.event_files import read_events  # slow to import

        return read_events(paths)
    data = paths[0].read_bytes()
    text = data.decode(json.detect_encoding(data), errors="replace")
    if not text.strip():
        raise InputError("It holds no data.")
    if "\0" in text[:4096]:
        raise InputError(
            "It is neither text nor a TensorBoard event file. Save the log as CSV or JSON lines."
        )
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return read_json(text) if _JSON.search(text[:4096]) else read_delimited(text)
