"""JSON lines, Hugging Face's `trainer_state.json`, and lists of losses saved as JSON."""

from itertools import zip_longest
from typing import Any

from pydantic_core import from_json

from optadvisor.diagnose.table import Table, from_records
from optadvisor.errors import InputError


def read_json(text: str) -> Table:
    try:
        document = from_json(text)
    except ValueError as error:
        document = _lines(text, error)
    if isinstance(document, dict) and isinstance(history := document.get("log_history"), list):
        # The Trainer's closing `train_loss` is the run's mean, not a point of the curve.
        document = [entry for entry in history if isinstance(entry, dict) and "train_runtime" not in entry]
    elif isinstance(document, dict):
        lists = {name: cells for name, cells in document.items() if isinstance(cells, list)}
        rows = [dict(zip(lists, row, strict=True)) for row in zip_longest(*lists.values())]
        document = rows or [document]
    return from_records([_as_record(entry) for entry in document])


def _lines(text: str, as_one_document: ValueError) -> list[Any]:
    records = []
    lines = text.rstrip().split("\n")
    for number, line in enumerate(lines, 1):
        try:
            if line and not line.isspace() and not line.startswith(("#", "//", "```")):
                records.append(from_json(line))
        except ValueError as error:
            if not records:
                raise InputError(f"It is not valid JSON: {as_one_document}.") from error
            # The last line may be half-written, while training goes on.
            if number < len(lines) or line.endswith("}"):
                raise InputError(f"Line {number} is not valid JSON: {line[:60]!r}.") from error
    return records


def _as_record(entry: Any) -> dict[str, Any]:
    if isinstance(entry, dict):
        return entry
    if not isinstance(entry, list):
        return {"value": entry}
    # TensorBoard's download is a list of [wall time, step, value].
    return {str(number): cell for number, cell in enumerate(entry, 1)}
