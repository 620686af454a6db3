"""From a path to the loss curves in it."""

import io
import json
import re
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import cast

from optadvisor import labelled
from optadvisor.diagnose import columns, mlflow
from optadvisor.diagnose.console import read_console
from optadvisor.diagnose.curve import Curve
from optadvisor.diagnose.curves import curves_in
from optadvisor.diagnose.delimited import read_delimited, share_of_rows
from optadvisor.diagnose.folders import files_in, is_event_file
from optadvisor.diagnose.json_logs import is_json, read_json
from optadvisor.diagnose.table import Table
from optadvisor.errors import InputError

MAX_BYTES = 4 * 10**9
PIPE = Path("-")
_CHUNK = 2**22  # characters
_SAMPLE = 300  # lines
_SETTING = re.compile(r"[A-Za-z_] ?[:=] +\S")
_TOO_LARGE = "It is larger than the limit of 4 GB. Keep only the lines or columns with the loss."


def name_of(path: Path) -> str:
    return "standard input" if path == PIPE else str(path)


def read_log(path: Path, column: str | None = None) -> list[Curve]:
    """The training loss in a file, a run's folder or `PIPE`: one curve for each series that it holds."""
    try:
        return curves_in(_table(path, column), column)
    except OSError as error:
        raise InputError(f"Cannot read {name_of(path)}: {error.strerror}.") from error
    except InputError as error:
        raise InputError(f"{name_of(path)}: {error}") from error


def _table(path: Path, column: str | None) -> Table:
    if path == PIPE:
        return _from_file(io.BufferedReader(cast(io.RawIOBase, sys.stdin.buffer)), column)
    paths = files_in(path) if path.is_dir() else [path]
    if sum(path.stat().st_size for path in paths) > MAX_BYTES:
        raise InputError(_TOO_LARGE)
    if is_event_file(paths[0]):
        from optadvisor.diagnose.event_files import read_events  # slow to import

        return read_events(paths)
    if mlflow.is_metric_file(paths[0]):
        return mlflow.read_metrics(paths)
    return _from_file(paths[0].open("rb"), column)


def _from_file(file: io.BufferedReader, column: str | None) -> Table:
    with io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), errors="replace") as text:
        return _from_text(_chunks(text), column)


def _chunks(text: io.TextIOWrapper) -> Iterator[str]:
    """Whole lines, a few megabytes at a time."""
    size = 0
    while chunk := text.read(_CHUNK):
        chunk += text.readline(MAX_BYTES)
        if (size := size + len(chunk)) > MAX_BYTES:
            raise InputError(_TOO_LARGE)
        yield chunk


def _from_text(chunks: Iterator[str], column: str | None) -> Table:
    opening = next(chunks, "")
    if not opening.strip():
        raise InputError("It holds no data.")
    if "\0" in opening[:1024]:
        raise InputError("It is neither text nor a TensorBoard event file. Save the log as text or CSV.")
    chunks = chain([opening], chunks)
    if is_json(opening):
        return read_json(chunks)
    if _is_table(opening):
        return read_delimited(re.sub(labelled.COLOURS, "", "".join(chunks)))
    return read_console(chunks, column)


def _is_table(text: str) -> bool:
    """Whether numbers are mostly named by a header above them, and not by words before them."""
    lines = [line for line in text.split("\n") if line.strip()]
    sample = [re.sub(labelled.COLOURS, "", line[:100_000]) for line in lines[:: len(lines) // _SAMPLE + 1]]
    labels = [[number.label for number in labelled.in_line(line[:4000]) if number.label] for line in sample]
    header = next((line for line in lines[:_SAMPLE] if _is_header(line)), None)
    if header is None:
        named = sum(map(bool, labels))
    elif "value" in labelled.words(header):
        named = 0  # each row names its own metric
    else:
        named = sum(any(map(columns.is_familiar, some)) for some in labels)
    named = max(named, sum(bool(_SETTING.search(line[:4000])) for line in sample))
    rows = share_of_rows(sample)
    return rows > max(named / len(sample), 0.3) or (header is not None and not named and not any(labels))


def _is_header(line: str) -> bool:
    cells = re.split(r"[\s,;|]+", line[:4000])
    return (
        len(cells) > 1
        and any(map(columns.is_familiar, cells))
        and not any(n.label for n in labelled.in_line(line[:4000]))
    )
