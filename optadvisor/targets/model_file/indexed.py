"""Indexable data: the user's own sampler, filtered by a set of indices.

Filtering keeps the sampler's weights, the batch size, the transforms and the collation.
"""

import multiprocessing
from collections.abc import Callable, Iterator, Sized
from itertools import count, islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils import data

from optadvisor.errors import InputError
from optadvisor.targets.batches import Batch

Mask = NDArray[np.bool_]
# Neighbouring indices often overlap, as windows on a text do. Splitting in blocks keeps them on one side.
BLOCKS = 1024
MOST_INDICES_READ = 2_000_000
FEWEST_HELD_OUT_BATCHES = 8  # the spread between batches is how the held-out sample's noise is judged


def is_indexable(loader: object) -> bool:
    return (
        isinstance(loader, data.DataLoader)
        and type(loader).__iter__ is data.DataLoader.__iter__
        and not isinstance(loader.dataset, data.IterableDataset)
        and isinstance(loader.dataset, Sized)
        and len(loader.dataset) > 0
        and (loader.batch_sampler is not None or isinstance(loader.sampler, data.BatchSampler))
    )


class IndexedData:
    def __init__(self, loader: "data.DataLoader[Any]") -> None:
        self.loader = loader
        self.size = len(loader.dataset)  # type: ignore[arg-type]
        self._sampler: Any = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
        self._has_fixed_size = type(self._sampler) is data.BatchSampler

    def generators(self) -> list[object]:
        """What may hold a random generator that the loader draws on."""
        owners = (self.loader, self.loader.sampler, self._sampler, self.loader.dataset)
        return [value for owner in owners for value in getattr(owner, "__dict__", {}).values()]

    def index_batches(self, epoch: int = 0) -> Iterator[list[int]]:
        for sampler in (self.loader.sampler, self._sampler):
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)
        return iter(self._sampler)

    def sampled(self) -> tuple[NDArray[np.int64], int]:
        """The indices of one epoch, with repeats, and the usual size of a batch."""
        first = next(self.index_batches(), [])
        batches = islice(self.index_batches(), MOST_INDICES_READ // max(len(first), 1))
        return np.fromiter((index for batch in batches for index in batch), np.int64), len(first)

    def choose(self, share: float, seed: int, among: Mask | None = None) -> Mask:
        """A seeded share of the examples."""
        candidates = np.arange(self.size) if among is None else np.flatnonzero(among)
        blocks = np.array_split(candidates, min(BLOCKS, len(candidates)))
        chosen = np.random.default_rng(seed).permutation(len(blocks))[: max(1, round(share * len(blocks)))]
        mask = np.zeros(self.size, dtype=bool)
        mask[np.concatenate([blocks[block] for block in chosen])] = True
        return mask

    def endless(self, allowed: Mask | None) -> Iterator[Batch]:
        """Epoch after epoch of the allowed examples."""
        return self.load(self._filtered(allowed), in_workers=True)

    def _filtered(self, allowed: Mask | None) -> Iterator[list[int]]:
        pending: list[int] = []
        empty_epochs = 0
        most = self.size if allowed is None else int(allowed.sum())
        for epoch in count():
            empty_epochs += 1
            for batch in self.index_batches(epoch):
                if allowed is None:
                    empty_epochs = 0
                    yield batch
                    continue
                # What a filter leaves is gathered into whole batches, so that the batch size is kept.
                size = min(self._sampler.batch_size if self._has_fixed_size else len(batch), most)
                indices = np.asarray(batch)
                pending += indices[allowed[indices]].tolist()
                while len(pending) >= size:
                    empty_epochs = 0
                    yield pending[:size]
                    del pending[:size]
            if empty_epochs > 1000:
                raise InputError("train_dataloader gave no batches. Check its data, and `drop_last`.")

    def sample(self, allowed: Mask | None, most_batches: int) -> Iterator[Batch]:
        """Batches of a random sample, in which sorted data has no advantage."""
        indices, batch_size = self.sampled()
        if not self._has_fixed_size and allowed is None:  # the sampler's grouping may matter
            batches = list(islice(self.index_batches(), MOST_INDICES_READ // max(batch_size, 1)))
            return self.load(iter([batches[at] for at in np.random.permutation(len(batches))[:most_batches]]))
        indices = np.random.permutation(indices if allowed is None else indices[allowed[indices]])
        if not len(indices):
            return iter(())
        if getattr(self._sampler, "drop_last", False) and len(indices) >= batch_size:
            parts = min(len(indices) // batch_size, most_batches)
        else:
            fewest = min(FEWEST_HELD_OUT_BATCHES, len(indices) // 8)
            parts = min(max(-(-len(indices) // batch_size), fewest), most_batches)
        return self.load(part.tolist() for part in np.array_split(indices[: parts * batch_size], parts))

    def load(self, index_batches: Iterator[list[int]], in_workers: bool = False) -> Iterator[Batch]:
        loader = self.loader
        if gather := self._tensor_gather():
            return map(gather, index_batches)
        # Without fork, each worker would import the model file anew and could not be sent a lambda.
        workers = loader.num_workers if in_workers and multiprocessing.get_start_method() == "fork" else 0
        batching: dict[str, Any] = {"batch_sampler": index_batches}
        if loader.batch_sampler is None:
            batching = {"sampler": index_batches, "batch_size": None}
        rebuilt = data.DataLoader(
            loader.dataset,
            collate_fn=loader.collate_fn,
            num_workers=workers,
            worker_init_fn=loader.worker_init_fn,
            **batching,
        )
        return iter(rebuilt)

    def _tensor_gather(self) -> Callable[[list[int]], Batch] | None:
        """One indexing a tensor gives what torch's default collation builds example by example."""
        dataset = self.loader.dataset
        if type(dataset) is not data.TensorDataset or self.loader.collate_fn is not data.default_collate:
            return None

        def gather(indices: list[int]) -> Batch:
            chosen = torch.from_numpy(np.asarray(indices, dtype=np.int64))
            return [tensor[chosen] for tensor in dataset.tensors]

        return gather
