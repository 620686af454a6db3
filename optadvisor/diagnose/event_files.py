"""TensorBoard's event files."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.util.tensor_util import make_ndarray

from optadvisor.diagnose.table import Table, from_records
from optadvisor.errors import InputError

_HEAD = struct.Struct("<Q4x")  # a record's length and a checksum; another checksum follows the record


def read_events(paths: list[Path]) -> Table:
    """Every scalar of one run, a row for each step. A resumed run has several files."""
    rows: list[dict[str, Any]] = []
    for path in paths:
        for event in _events(path):
            step = event.step
            # Slicing is quicker than protobuf's iterator.
            for value in event.summary.value[:]:
                if (number := _scalar(value)) is not None:
                    if not rows or rows[-1]["_step"] != step or value.tag in rows[-1]:
                        rows.append({"_step": step})
                    rows[-1][value.tag] = number
    return from_records(rows)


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
