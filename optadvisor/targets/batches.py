"""Batches of any form: copying, moving, sizing and fingerprinting them."""

import copy
import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence

Batch = Any
SCALARS = (str, bytes, int, float, type(None))


def map_tensors(batch: Batch, change: Callable[[torch.Tensor], torch.Tensor]) -> Batch:
    """A copy of the batch in the same form, with `change` applied to each tensor."""
    if isinstance(batch, torch.Tensor):
        return change(batch)
    if isinstance(batch, SCALARS):
        return batch
    if isinstance(batch, PackedSequence):  # its batch sizes must stay on the CPU
        data, sizes, *orders = batch
        return PackedSequence(change(data), sizes, *map_tensors(orders, change))
    if isinstance(batch, list | tuple):
        items = [map_tensors(item, change) for item in batch]
        return type(batch)(*items) if hasattr(batch, "_fields") else type(batch)(items)
    if isinstance(batch, MutableMapping):
        changed = copy.copy(batch)
        for key, item in batch.items():
            changed[key] = map_tensors(item, change)
        return changed
    if type(batch).__name__ == "mappingproxy":
        return type(batch)(map_tensors(dict(batch), change))
    if not (attributes := _attributes(batch)) or callable(batch):
        return copy.deepcopy(batch)
    changed = copy.copy(batch)
    for name, item in attributes.items():
        object.__setattr__(changed, name, map_tensors(item, change))
    return changed


def _attributes(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    # Only plain holders are looked into. An object that refers to its parent would never end.
    holds_data = isinstance(value, Mapping) or not hasattr(value, "to")
    return dict(getattr(value, "__dict__", {})) if holds_data else {}


def copy_to(batch: Batch, device: torch.device) -> Batch:
    if hasattr(batch, "to") and not isinstance(batch, torch.Tensor | Mapping | tuple):
        return copy.deepcopy(batch).to(device)
    on_gpu = device.type == "cuda"
    return map_tensors(batch, lambda tensor: tensor.to(device, copy=True, non_blocking=on_gpu))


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
