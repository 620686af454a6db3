"""Batches of any form: copying, moving, sizing and fingerprinting them."""

import copy
import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence

Batch = Any
SCALARS = (str, bytes, int, float, type(None))
SINGLE_PRECISION = {torch.float64: torch.float32, torch.complex128: torch.complex64}
MOST_BYTES_MOVED = 32 * 2**20


def map_tensors(
    batch: Batch, change: Callable[[torch.Tensor], torch.Tensor], other: Callable[[Any], Any] = copy.deepcopy
) -> Batch:
    """A copy of the batch in the same form, with `change` applied to each tensor, and `other` to what is opaque."""
    if isinstance(batch, torch.Tensor):
        return change(batch)
    if isinstance(batch, SCALARS):
        return batch
    if isinstance(batch, PackedSequence):  # its batch sizes must stay on the CPU
        data, sizes, *orders = batch
        return PackedSequence(change(data), sizes, *map_tensors(orders, change))
    if isinstance(batch, list | tuple):
        items = [map_tensors(item, change, other) for item in batch]
        return type(batch)(*items) if hasattr(batch, "_fields") else type(batch)(items)
    if isinstance(batch, MutableMapping):
        changed = copy.copy(batch)
        for key, item in batch.items():
            changed[key] = map_tensors(item, change, other)
        return changed
    if type(batch).__name__ == "mappingproxy":
        return type(batch)(map_tensors(dict(batch), change, other))
    if _moves_itself(batch) or not (attributes := _attributes(batch)) or callable(batch):
        return other(batch)
    changed = copy.copy(batch)
    for name, item in attributes.items():
        object.__setattr__(changed, name, map_tensors(item, change, other))
    return changed


def _moves_itself(value: Any) -> bool:
    return callable(getattr(value, "to", None)) and not isinstance(value, Mapping | type)


def _attributes(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    # Only plain holders are looked into. An object that refers to its parent would never end.
    if _moves_itself(value) or isinstance(value, type):
        return {}
    slots = getattr(value, "__slots__", ())
    named = {name: getattr(value, name) for name in slots if name[0] != "_" and hasattr(value, name)}
    return named | dict(getattr(value, "__dict__", {}))


def _narrowed(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(SINGLE_PRECISION.get(tensor.dtype, tensor.dtype))


def copy_to(batch: Batch, device: torch.device) -> Batch:
    kind = device.type

    def move(tensor: torch.Tensor) -> torch.Tensor:
        fitting = _narrowed(tensor) if kind == "mps" else tensor  # which has no double precision
        return fitting.to(device, copy=True, non_blocking=kind == "cuda")

    def move_whole(value: Any) -> Any:
        own = copy.deepcopy(value)
        moved = own.to(device) if _moves_itself(own) else None
        return own if moved is None else moved  # some move in place

    return map_tensors(batch, move, move_whole)


def kept(batch: Batch) -> Batch:
    """A copy on the CPU that the loader cannot overwrite. What it pinned is a copy already, and stays pinned."""
    if torch.cuda.is_initialized() and (parts := tensors(batch)) and all(part.is_pinned() for part in parts):
        return map_tensors(batch, lambda tensor: tensor)
    return copy_to(batch, torch.device("cpu"))


class _MovedInTurn(Sequence[Batch]):
    def __init__(self, batches: Sequence[Batch], device: torch.device) -> None:
        self._batches, self._device = batches, device

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, at: Any) -> Any:
        chosen = self._batches[at]
        return _MovedInTurn(chosen, self._device) if isinstance(at, slice) else copy_to(chosen, self._device)


def copy_all_to(batches: Sequence[Batch], device: torch.device) -> Sequence[Batch]:
    """A list, unless together they would crowd a GPU on which the user's own loop holds one at a time."""
    if device.type != "cpu" and sum(map(size_in_bytes, batches)) > MOST_BYTES_MOVED:
        return _MovedInTurn(batches, device)
    return [copy_to(batch, device) for batch in batches]


def leaves(batch: Batch) -> Iterator[Any]:
    """The tensors, arrays and scalars in a batch."""
    if isinstance(batch, (torch.Tensor, np.ndarray, np.generic, *SCALARS)):
        yield batch
    elif isinstance(batch, Mapping):
        for item in batch.values():
            yield from leaves(item)
    elif isinstance(batch, list | tuple):
        for item in batch:
            yield from leaves(item)
    elif hasattr(batch, "to_dict"):
        yield from leaves(batch.to_dict())
    else:
        yield from leaves(_attributes(batch))


def tensors(batch: Batch) -> list[torch.Tensor]:
    return [leaf for leaf in leaves(batch) if isinstance(leaf, torch.Tensor)]


def size_in_bytes(batch: Batch) -> int:
    overhead = 500  # of each object, which outweighs a small tensor
    return overhead + sum(overhead + len(_bytes_view(leaf)) for leaf in leaves(batch))


def rows(batch: Batch) -> int | None:
    if isinstance(graphs := getattr(batch, "num_graphs", None), int):  # its tensors count nodes and edges
        return graphs
    return next((len(tensor) for tensor in tensors(batch) if tensor.dim()), None)


def _bytes_view(leaf: Any) -> bytes | memoryview:
    if isinstance(leaf, torch.Tensor):
        dense = (
            leaf.detach() if leaf.layout == torch.strided else leaf.detach().to_sparse().coalesce().values()
        )
        flat = (
            dense.cpu().contiguous().as_strided((dense.numel(),), (1,))
        )  # a lone element may have any stride
        leaf = flat.view(torch.uint8).numpy() if dense.numel() else ""
    if isinstance(leaf, np.ndarray) and leaf.dtype != object:
        return np.ascontiguousarray(leaf).reshape(-1).view(np.uint8).data
    return repr(leaf).encode()


def digest(batch: Batch) -> str:
    hashed = hashlib.sha256()
    for leaf in leaves(batch):
        hashed.update(_bytes_view(leaf))
    return hashed.hexdigest()[:16]
