"""JSON lines, Hugging Face's `trainer_state.json`, and lists of losses saved as JSON."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from pydantic_core import from_json

from optadvisor.diagnose.table import Table, from_records, stacked
from optadvisor.errors import InputError

_OPENING = re.compile(r'\s*(\{\s*["}]|\[\s*[-\d{\["NI\]])')
_COMMENTS = ("#", "//", "```")


def is_json(opening: str) -> bool:
    """Console output may open with a JSON object, or have some among its lines. That is not JSON."""
    lines = _filled(opening)
    if not lines or not _OPENING.match("".join(lines[:2])):
        return False
    if _is_whole(lines[0]):
        return all(line.startswith("{") or _is_whole(line) for line in lines[:-1])
    try:
        from_json(opening)
    except ValueError as error:
        return "EOF" in str(error)  # it is cut short, or longer than the opening
    return True


def read_json(chunks: Iterator[str]) -> Table:
    opening = next(chunks)
    lines = _filled(opening)
    if _is_whole(lines[0]) and len(lines) > 1:
        return _from_lines(chain([opening], chunks))
    text = "".join([opening, *chunks])
    try:
        document = from_json(text)
    except ValueError as error:
        if _is_whole(lines[0]):
            return _from_lines(iter([text]))
        raise InputError(f"It is not valid JSON: {error}.") from error
    if isinstance(document, dict) and isinstance(history := document.get("log_history"), list):
        # The Trainer's closing `train_loss` is the run's mean, not a point of the curve.
        document = [entry for entry in history if isinstance(entry, dict) and "train_runtime" not in entry]
    elif isinstance(document, dict):
        document = _rows_of(document)
    return from_records([_as_record(entry) for entry in document])


def _rows_of(document: dict[str, Any]) -> list[Any]:
    """From an object of lists. Lists of different lengths are taken to span the same run."""
    lists = dict(_lists(document))
    longest = max(lists.values(), key=len, default=[])
    records = [name for name, cells in lists.items() if cells and isinstance(cells[0], dict)]
    if len(records) == 1 and lists[records[0]] is longest:
        return longest
    rows: list[dict[str, Any]] = [{} for _ in longest]
    for name, cells in lists.items():
        # One that is short by a single entry belongs to a run that stopped within an epoch.
        stretch = 1 if len(cells) >= len(rows) - 1 else len(rows) / max(len(cells), 1)
        for number, cell in enumerate(cells, 1):
            rows[round(number * stretch) - 1][name] = cell
    return rows or [document]


def _lists(document: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    for name, value in document.items():
        if isinstance(value, dict):
            yield from _lists(value, f"{prefix}{name}/")
        elif isinstance(value, list):
            yield prefix + name, value


def _filled(text: str) -> list[str]:
    return [line for line in text.split("\n", 200)[:200] if line.strip() and not line.startswith(_COMMENTS)]


def _is_whole(line: str) -> bool:
    try:
        from_json(line)
    except ValueError:
        return False
    return True


def _from_lines(chunks: Iterator[str]) -> Table:
    frames, number, broken = [], 0, None
    for chunk in chunks:
        records = []
        for line in chunk.removesuffix("\n").split("\n"):
            number += 1
            if not line or line.isspace() or line.startswith(_COMMENTS):
                continue
            if broken:  # only the last line may be half-written, while training goes on
                raise broken
            try:
                records.append(_as_record(from_json(line)))
            except ValueError as error:
                broken = InputError(f"Line {number} is not valid JSON: {line[:60]!r}.")
                if line.endswith("}"):
                    raise broken from error
        frames.append(from_records(records).frame)
    return Table(stacked(frames))


def _as_record(entry: Any) -> dict[str, Any]:
    if isinstance(entry, dict):
        return entry
    if not isinstance(entry, list):
        return {"value": entry}
    # TensorBoard's download is a list of [wall time, step, value].
    return {str(number): cell for number, cell in enumerate(entry, 1)}
