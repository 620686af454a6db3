"""A loader whose examples have indices: its own sampler, transforms and collation, on indices of our choice."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import suppress
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np
import torch
from torch.utils import data

from optadvisor.errors import InputError
from optadvisor.targets.batches import Batch
from optadvisor.targets.model_file.loader_workers import Unsendable, sending_by_value

MOST_INDICES_READ = 2_000_000
SHUFFLERS = (data.RandomSampler, data.SubsetRandomSampler, data.WeightedRandomSampler)


def is_indexable(loader: object) -> bool:
    return (
        isinstance(loader, data.DataLoader)
        and type(loader).__iter__ is data.DataLoader.__iter__
        and not isinstance(loader.dataset, data.IterableDataset)
        and isinstance(loader.dataset, Sized)
        and len(loader.dataset) > 0
        and (loader.batch_sampler is not None or isinstance(loader.sampler, data.BatchSampler))
    )


def generators_of(loader: object) -> list[object]:
    """What may hold a random generator that the loader draws on."""
    owners = [loader, *(getattr(loader, name, None) for name in ("sampler", "batch_sampler", "dataset"))]
    return [value for owner in owners for value in getattr(owner, "__dict__", {}).values()]


class IndexedData:
    def __init__(self, loader: "data.DataLoader[Any]") -> None:
        self.loader = loader
        self.size = len(loader.dataset)  # type: ignore[arg-type]
        self.sampler: Any = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
        inner: Any = self.sampler.sampler if type(self.sampler) is data.BatchSampler else None
        is_distributed = type(inner) is data.DistributedSampler and inner.shuffle
        # Then no example depends on the others in its batch, and batches can be gathered anew.
        self.is_shuffled = type(inner) in SHUFFLERS or is_distributed
        self.is_sequential = type(inner) is data.SequentialSampler

    def index_batches(self, epoch: int = 0) -> Iterator[list[int]]:
        for sampler in (self.loader.sampler, self.sampler):
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)
        return iter(self.sampler)

    def epoch(self, epoch: int = 0) -> list[list[int]]:
        """As much of one as is worth reading."""
        first = next(self.index_batches(epoch), [])
        batches = islice(self.index_batches(epoch), MOST_INDICES_READ // max(len(first), 1))
        return [batch if isinstance(batch, list) else np.asarray(batch).tolist() for batch in batches]

    def epochs(self, pick: Callable[[Iterator[list[int]]], Iterable[list[int]]]) -> Iterator[Batch]:
        """Without end, whatever `pick` makes of each epoch's batches."""

        def picked() -> Iterator[list[int]]:
            empty_epochs = 0
            for epoch in count():
                empty_epochs += 1
                for batch in pick(self.index_batches(epoch)):
                    empty_epochs = 0
                    yield batch
                if empty_epochs > 1000:
                    raise InputError("train_dataloader gave no batches. Check its data, and `drop_last`.")

        return self.load(picked(), in_workers=True)

    def load(self, index_batches: Iterator[list[int]], in_workers: bool = False) -> Iterator[Batch]:
        loader = self.loader
        if gather := self._tensor_gather():
            return map(gather, index_batches)
        batching: dict[str, Any] = {"batch_sampler": index_batches}
        if loader.batch_sampler is None:
            batching = {"sampler": index_batches, "batch_size": None}
        pins = in_workers and loader.pin_memory and torch.cuda.is_initialized()
        rebuild = partial(
            data.DataLoader, loader.dataset, collate_fn=loader.collate_fn, pin_memory=pins, **batching
        )
        if in_workers and loader.num_workers:
            with suppress(Unsendable):
                return iter(
                    rebuild(
                        num_workers=loader.num_workers,
                        worker_init_fn=loader.worker_init_fn,
                        prefetch_factor=loader.prefetch_factor,
                        multiprocessing_context=sending_by_value(loader.multiprocessing_context),
                    )
                )
        return iter(rebuild())

    def _tensor_gather(self) -> Callable[[list[int]], Batch] | None:
        """One indexing a tensor gives what torch's default collation builds example by example."""
        dataset = self.loader.dataset
        if type(dataset) is not data.TensorDataset or self.loader.collate_fn is not data.default_collate:
            return None

        def gather(indices: list[int]) -> Batch:
            chosen = torch.from_numpy(np.asarray(indices, dtype=np.int64))
            return [tensor[chosen] for tensor in dataset.tensors]

        return gather
