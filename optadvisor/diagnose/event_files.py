"""TensorBoard's event files."""

import os
import struct
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.util.tensor_util import make_ndarray

from optadvisor.diagnose.table import Table, from_records, stacked
from optadvisor.errors import InputError

_HEAD = struct.Struct("<Q4x")  # a record's length and a checksum; another checksum follows the record


def read_events(paths: list[Path]) -> Table:
    """Every scalar of one run, in the order logged. It has more files if resumed, or spread over folders."""
    root = Path(os.path.commonpath([path.parent for path in paths]))
    frames = []
    for path in paths:
        folder, rows = "" if path.parent == root else path.parent.name, _rows(path)
        for batch in iter(lambda: list(islice(rows, 100_000)), []):  # noqa: B023
            frame = from_records(batch).frame
            frames.append(frame.rename({tag: _column(folder, tag) for tag in frame.columns[2:]}))
    frame = stacked(frames)
    if any(path.parent != root for path in paths) and frame.width:
        frame = frame.sort("_time", maintain_order=True)
    return Table(frame.drop("_time") if frame.width else frame, blanks_are_losses=False)


def _column(folder: str, tag: str) -> str:
    """`add_scalars("Loss", {"val": ...})` writes the tag `Loss` into the folder `Loss_val`."""
    if folder.startswith(prefix := tag.replace("/", "_") + "_"):
        return f"{tag}/{folder.removeprefix(prefix)}"
    return f"{folder}/{tag}" if folder else tag


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    """One for each step."""
    row: dict[str, Any] = {}
    for event in _events(path):
        step = event.step
        # Slicing is quicker than protobuf's iterator.
        for value in event.summary.value[:]:
            if (number := _scalar(value)) is not None:
                if row and (row["_step"] != step or value.tag in row):
                    yield row
                    row = {}
                row = row or {"_time": event.wall_time, "_step": step}
                row[value.tag] = number
    if row:
        yield row


def _events(path: Path) -> Iterator[Any]:
    # TensorBoard's own loader checks sums in pure Python, which takes minutes for a long run.
    data, start = path.read_bytes(), 0
    while start + _HEAD.size <= len(data):
        end = start + _HEAD.size + _HEAD.unpack_from(data, start)[0]
        if end > len(data):
            return  # half-written, while training goes on
        try:
            yield Event.FromString(data[start + _HEAD.size : end])
        except DecodeError as error:
            raise InputError(f"The event file is damaged at byte {start:,}.") from error
        start = end + 4


def _scalar(value: Any) -> float | None:
    kind = value.WhichOneof("value")
    if kind == "simple_value":
        return float(value.simple_value)
    if kind == "tensor" and not value.tensor.tensor_shape.dim:
        number = make_ndarray(value.tensor)
        return float(number) if number.dtype.kind in "fiu" else None
    return None
