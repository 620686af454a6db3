"""Training and held-out data: the user's own where they have it, and else split by identity."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.utils import data

from optadvisor.errors import InputError
from optadvisor.targets.batches import Batch, copy_to, digest, size_in_bytes
from optadvisor.targets.model_file.indexed import IndexedData, generators_of, is_indexable
from optadvisor.targets.model_file.indexed_splits import split_indexed
from optadvisor.targets.model_file.stream_splits import MOST_BATCHES_SCANNED, split_stream
from optadvisor.targets.model_file.training_data import (
    MOST_HELD_OUT_BATCHES,
    OpenLoader,
    TrainingData,
    some_of,
    stated_length,
)
from optadvisor.targets.randomness import Randomness

CPU = torch.device("cpu")
MOST_HELD_OUT_BYTES = 256 * 2**20


def opener(function: Callable[[], Any], name: str, batch_size: int) -> OpenLoader:
    def open_loader() -> Iterable[Batch]:
        loader = function()
        if isinstance(loader, data.IterableDataset):
            return data.DataLoader(loader, batch_size)
        if isinstance(loader, data.Dataset) or hasattr(loader, "column_names"):  # Hugging Face's
            return data.DataLoader(loader, batch_size, shuffle=True) if len(loader) else []
        if not isinstance(loader, Iterable) and not hasattr(loader, "__getitem__"):
            raise InputError(f"{name} returned {type(loader).__name__}. It must return batches or a Dataset.")
        return loader

    return open_loader


def split_data(
    open_loader: OpenLoader, hold_out: bool, randomness: Randomness, seed: int
) -> tuple[TrainingData, Any]:
    """The split, and the loader if it is one that is made once and iterated for each epoch."""
    loaders, firsts = list[Any](), []
    for opening_seed in (seed, seed + 1):
        with randomness.apart(opening_seed):
            loaders.append(open_loader())
            if not is_indexable(loaders[-1]):
                firsts.append([digest(batch) for batch in islice(loaders[-1], 1)])
    loader = loaders[0]
    if firsts[:1] == [[]] or stated_length(loader) == 0:
        raise InputError("train_dataloader gave no batches. Check that its data is there, and `drop_last`.")
    # An index names an example only if the loader holds the same examples each time it is made.
    if not firsts and _some_examples(loader, randomness) == _some_examples(loaders[1], randomness):
        with randomness.extended(generators_of(loader)).apart(seed):
            return split_indexed(IndexedData(loader), hold_out, seed), loader
    may_be_fixed = bool(firsts) and (firsts[0] == firsts[-1] or isinstance(loader, Sequence))
    return split_stream(loader, open_loader, may_be_fixed, hold_out, randomness, seed), None


def _some_examples(loader: Any, randomness: Randomness) -> tuple[int, str]:
    dataset = loader.dataset
    while isinstance(dataset, data.Subset):  # a random split is meant to be made once
        dataset = dataset.dataset
    spread = np.linspace(0, len(dataset) - 1, 8).astype(int).tolist()
    with randomness.extended(generators_of(loader)).apart(0):
        return len(loader.dataset), digest([dataset[index] for index in spread])


def validation_batches(loader: Any, in_sequence: bool) -> Iterable[Batch]:
    """The user's own batches, whole and in their order."""
    if is_indexable(loader):
        indexed = IndexedData(loader)
        return indexed.load(iter(some_of(indexed.epoch(), MOST_HELD_OUT_BATCHES, in_sequence)))
    if in_sequence:
        return islice(loader, MOST_HELD_OUT_BATCHES)
    if isinstance(loader, Sequence):
        return [loader[place] for place in some_of(range(len(loader)), MOST_HELD_OUT_BATCHES)]
    kept, stride = [], 1
    for place, batch in enumerate(islice(loader, MOST_BATCHES_SCANNED)):
        if place % stride == 0:
            kept.append(copy_to(batch, CPU))
        if len(kept) > 2 * MOST_HELD_OUT_BATCHES:
            kept, stride = kept[::2], 2 * stride
    return some_of(kept, MOST_HELD_OUT_BATCHES)


def bounded(batches: Iterable[Batch], in_sequence: bool) -> list[Batch]:
    """Copies that fit in memory, thinned evenly where they must be."""
    kept, stride = list[Batch](), 1
    for place, batch in enumerate(batches):
        if place % stride == 0:
            kept.append(copy_to(batch, CPU))
        if len(kept) > 1 and len(kept) * size_in_bytes(batch) > MOST_HELD_OUT_BYTES:
            if in_sequence:
                break
            kept, stride = kept[::2], 2 * stride
    return kept
