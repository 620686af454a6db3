"""The script's `DataLoader`s: which one trains, and how to subset, replay or cut short its batches."""

import random
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from itertools import count, cycle, islice
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.utils.data import BatchSampler, DataLoader, IterableDataset
from torch.utils.data.dataloader import _BaseDataLoaderIter, _DatasetKind

from optadvisor.targets.batches import Batch, map_tensors
from optadvisor.targets.script.hooks import wrap

Loader = DataLoader[Any]
BLOCKS = 256  # of neighbouring examples, so that overlapping windows leave a subset together
FEW_EXAMPLES = 5_000  # of which a fifth is set aside, and of more a tenth


class Loaders:
    def __init__(self, on_epoch: Callable[[Loader], None], on_batch: Callable[[], None]) -> None:
        self._on_epoch, self._on_batch = on_epoch, on_batch
        self._ordinals: WeakKeyDictionary[Loader, int] = WeakKeyDictionary()
        self._count = count()
        self.last: Loader | None = None  # that gave a batch while gradients were on
        self.last_batch: Batch = None
        self.training: Loader | None = None
        self.is_in_epoch = False  # of the training loader
        self.giving: Loader | None = None  # whose batch the script is working on
        self.evaluates_training_data = False
        self.around_loading: Callable[[], AbstractContextManager[Any]] = nullcontext
        # For frozen steps, whose batches do not matter.
        self.replays = False
        self.epoch_limit: int | None = None
        self.evaluation_limit: int | None = None
        self._replayed: Batch = None
        self._fed: Iterator[Batch] | None = None

    def watch(self) -> Callable[[], None]:
        """Until the result is called."""
        wrapped = ExitStack()
        wrapped.callback(wrap(DataLoader, "__iter__", self._iterate))
        wrapped.callback(wrap(_BaseDataLoaderIter, "__next__", self._next))
        return wrapped.close

    def ordinal(self, loader: Loader) -> int:
        if loader not in self._ordinals:
            self._ordinals[loader] = next(self._count)
        return self._ordinals[loader]

    @property
    def is_giving_training_data(self) -> bool:
        return self.giving is not None and self.giving is self.training

    def note_backward(self) -> None:
        if self.last is not self.training:
            self.training, self.is_in_epoch, self._replayed = self.last, True, None

    def feed(self, loader: Loader, batches: list[list[int]]) -> None:
        """From now on, training is given these rows in place of its own."""
        fetcher = _DatasetKind.create_fetcher(
            _DatasetKind.Map, loader.dataset, True, loader.collate_fn, False
        )
        self._fed, self.replays = map(fetcher.fetch, cycle(batches)), True

    def _iterate(self, original: Callable[[Loader], Any], loader: Loader) -> Any:
        self.ordinal(loader)
        self._on_epoch(loader)
        with self.around_loading():
            iterator = original(loader)
        iterator.watched_loader = loader
        return iterator

    def _next(self, original: Callable[[Any], Batch], iterator: Any) -> Batch:
        self._on_batch()
        loader, learns = getattr(iterator, "watched_loader", None), torch.is_grad_enabled()
        trains, self.giving = learns and loader is self.training, loader
        self.evaluates_training_data = not learns and loader is self.training
        limit = self.epoch_limit if trains else None if learns else self.evaluation_limit
        try:
            if limit is not None and iterator._num_yielded >= limit:
                raise StopIteration
            with self.around_loading():
                batch = self._replay(original, iterator) if trains and self.replays else original(iterator)
        except StopIteration:
            self.is_in_epoch &= not trains
            self.giving, self.evaluates_training_data = None, False
            raise
        if learns:
            self.last, self.last_batch = loader, batch
            self.is_in_epoch |= trains
        return batch

    def _replay(self, original: Callable[[Any], Batch], iterator: Any) -> Batch:
        if isinstance(iterator._dataset, IterableDataset):  # only reading it shows where it ends
            return original(iterator)
        if self._replayed is None and self._fed is None:
            self._replayed = original(iterator)
        elif iterator._num_yielded >= len(iterator):
            raise StopIteration
        else:
            iterator._num_yielded += 1
        if self._fed:
            return next(self._fed)
        return map_tensors(self._replayed, lambda tensor: tensor)  # the script may take its batch apart


def can_subset(loader: Loader) -> bool:
    """Another batch sampler may build its batches on purpose, in pairs or by length."""
    return type(loader.batch_sampler) is BatchSampler and not isinstance(loader.dataset, IterableDataset)


def _blocks(loader: Loader, *, holds_out: bool) -> tuple[list[range], list[range]]:
    """The examples to train on and those to set aside, each in a fixed random order."""
    size = len(loader.dataset)  # type: ignore[arg-type]
    count = min(BLOCKS, size)
    blocks = [range(block * size // count, (block + 1) * size // count) for block in range(count)]
    random.Random(0).shuffle(blocks)
    aside = count // (5 if size < FEW_EXAMPLES else 10) if holds_out else 0
    return blocks[aside:], blocks[:aside]


def held_out_rows(loader: Loader) -> list[list[int]]:
    """In whole batches, of those that its sampler gives: it may leave others for another use."""
    aside, size = (
        {index for block in _blocks(loader, holds_out=True)[1] for index in block},
        loader_batch(loader),
    )
    with torch.random.fork_rng([]):
        rows = sorted(aside.intersection(map(int, loader.batch_sampler.sampler)))  # type: ignore[union-attr]
    random.Random(0).shuffle(rows)
    return [rows[start : start + size] for start in range(0, len(rows) - size + 1, size)]


def loader_batch(loader: Loader) -> int:
    return getattr(loader.batch_sampler, "batch_size", None) or loader.batch_size or 0


def subset(loader: Loader, fraction: float, seed: int, *, holds_out: bool) -> None:
    """Its epochs keep their length, so that the script evaluates no more often, but repeat a part of the data."""
    whole, blocks = loader.batch_sampler, _blocks(loader, holds_out=holds_out)[0]
    assert isinstance(whole, BatchSampler)
    kept = bytearray(len(loader.dataset))  # type: ignore[arg-type]
    for block in random.Random(seed).sample(blocks, max(1, round(fraction * len(blocks)))):
        kept[block.start : block.stop] = b"\1" * len(block)
    sampler = whole.sampler

    def repeated() -> Iterator[int]:
        while part := [index for index in sampler if kept[index]] or list(sampler):
            yield from part

    class Part:
        def __iter__(self) -> Iterator[int]:
            return islice(repeated(), len(self))

        def __len__(self) -> int:
            return len(sampler)  # type: ignore[arg-type]

        def __getattr__(self, name: str) -> Any:
            return getattr(sampler, name)

    whole.sampler = Part()
