"""Training and held-out data, split by identity and never by position."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.utils import data

from optadvisor.errors import InputError
from optadvisor.targets.batches import Batch, copy_to, digest, row_digests, size_in_bytes
from optadvisor.targets.faults import blame
from optadvisor.targets.model_file.definition import Definition
from optadvisor.targets.model_file.indexed import IndexedData, Mask, is_indexable
from optadvisor.targets.profile import HeldOutKind
from optadvisor.targets.randomness import Randomness

CPU = torch.device("cpu")
HELD_OUT_SHARE = 0.1
SMALL_DATA_HELD_OUT_SHARE = 0.2
SMALL_DATA_EXAMPLES = 5_000
FEWEST_EXAMPLES_TO_SPLIT = 200
FEWEST_BATCHES_TO_SPLIT = 10
MOST_HELD_OUT_BATCHES = 64
MOST_HELD_OUT_BYTES = 256 * 2**20
MOST_BATCHES_SCANNED = 4_096
MOST_BATCHES_COUNTED = 50_000
FEWEST_SCALE_MODEL_EXAMPLES = 100

OpenLoader = Callable[[], Iterable[Batch]]


class TrainingData(ABC):
    """The training data, less whatever was set aside."""

    kind: HeldOutKind = "upcoming"
    smallest_fraction = 1.0
    batches_per_epoch: int | None = None

    @abstractmethod
    def endless(self, fraction: float, seed: int) -> Iterator[Batch]:
        """Epoch after epoch of a seeded fraction of the data."""

    def set_aside(self) -> Iterable[Batch]:
        return ()

    def count_batches(self) -> int:
        """The length of an epoch, for data that does not state it."""
        raise InputError("train_dataloader seems to have no end, so it has no epochs. Give --steps instead.")


class _Examples(TrainingData):
    def __init__(self, indexed: IndexedData, hold_out: bool, seed: int) -> None:
        self._indexed = indexed
        self._allowed: Mask | None = None
        indices, batch_size = indexed.sampled()
        examples = len(np.unique(indices))
        self.batches_per_epoch = _length(indexed.loader)
        if hold_out and examples >= FEWEST_EXAMPLES_TO_SPLIT:
            share = SMALL_DATA_HELD_OUT_SHARE if examples < SMALL_DATA_EXAMPLES else HELD_OUT_SHARE
            self.kind, self._allowed = "examples", ~indexed.choose(share, seed)
            examples = round(examples * (1 - share))
        if examples >= FEWEST_EXAMPLES_TO_SPLIT / 2:
            self.smallest_fraction = min(1.0, max(FEWEST_SCALE_MODEL_EXAMPLES, 2 * batch_size) / examples)

    def endless(self, fraction: float, seed: int) -> Iterator[Batch]:
        subset = self._allowed if fraction == 1 else self._indexed.choose(fraction, seed, self._allowed)
        return self._indexed.endless(subset)

    def set_aside(self) -> Iterable[Batch]:
        return () if self._allowed is None else self._indexed.sample(~self._allowed, MOST_HELD_OUT_BATCHES)


class _Stream(TrainingData):
    """Batches that cannot be told apart, so none can be set aside."""

    def __init__(self, open_loader: OpenLoader, length: int | None) -> None:
        self._open = open_loader
        self.batches_per_epoch = length

    def endless(self, fraction: float, seed: int) -> Iterator[Batch]:
        return self._repeat(lambda batch: True)

    def count_batches(self) -> int:
        with blame("train_dataloader"):
            count = sum(1 for _ in islice(self._open(), MOST_BATCHES_COUNTED))
        return count if count < MOST_BATCHES_COUNTED else super().count_batches()

    def _repeat(self, is_wanted: Callable[[Batch], bool]) -> Iterator[Batch]:
        while True:
            is_dry = True
            for batch in filter(is_wanted, self._open()):
                is_dry = False
                yield batch
            if is_dry:
                raise InputError(
                    "train_dataloader gave no batches. It is called again whenever it runs dry, "
                    "so it must return fresh batches each time, not an iterator that was used up."
                )


class _FixedBatches(_Stream):
    """The same batches every epoch, each known by its content."""

    def __init__(self, open_loader: OpenLoader, digests: list[str], hold_out: bool, seed: int) -> None:
        super().__init__(open_loader, len(digests))
        distinct = sorted(set(digests))
        random.Random(seed).shuffle(distinct)
        held = max(2, round(HELD_OUT_SHARE * len(distinct))) if hold_out else 0
        self._held, self._kept = set(distinct[: min(held, MOST_HELD_OUT_BATCHES)]), distinct[held:]
        self.kind = "batches" if hold_out else "upcoming"
        self.smallest_fraction = min(1.0, 4 / len(self._kept))

    def endless(self, fraction: float, seed: int) -> Iterator[Batch]:
        kept = set(random.Random(seed).sample(self._kept, max(1, round(fraction * len(self._kept)))))
        return self._repeat(lambda batch: digest(batch) in kept)

    def set_aside(self) -> Iterable[Batch]:
        return _reservoir(batch for batch in self._open() if digest(batch) in self._held)


def split_data(
    definition: Definition, batch_size: int, randomness: Randomness, seed: int
) -> tuple[TrainingData, list[Batch]]:
    """The training data and the held-out batches. With none, trials are scored on upcoming batches."""
    with blame("train_dataloader"):
        open_loader = _opener(definition.train_dataloader, "train_dataloader", batch_size)
        training = _training_data(open_loader, definition.val_dataloader is None, randomness, seed)
        if definition.val_dataloader is None:
            with randomness.apart(seed):
                return training, _bounded(training.set_aside())
    # Under the seed that the training loader was made with, in case both make the same random split.
    with blame("val_dataloader"), randomness.apart(seed):
        loader = _opener(definition.val_dataloader, "val_dataloader", batch_size)()
        held_out = _bounded(_sample(loader))
    if not held_out:
        raise InputError("val_dataloader gave no batches. Return some, or leave the function out.")
    training.kind = "given"
    return training, held_out


def _opener(function: Callable[[], Any], name: str, batch_size: int) -> OpenLoader:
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


def _training_data(
    open_loader: OpenLoader, hold_out: bool, randomness: Randomness, seed: int
) -> TrainingData:
    loaders, firsts = [], []
    for opening_seed in (seed, seed + 1):
        with randomness.apart(opening_seed):
            loaders.append(open_loader())
            if not is_indexable(loaders[-1]):
                firsts.append([digest(batch) for batch in islice(loaders[-1], 1)])
    loader = loaders[0]
    if firsts[:1] == [[]] or _length(loader) == 0:
        raise InputError("train_dataloader gave no batches. Check that its data is there, and `drop_last`.")
    if isinstance(loader, data.DataLoader) and not firsts:
        indexed, again = IndexedData(loader), IndexedData(loaders[1])  # type: ignore[arg-type]
        randomness.adopt(indexed.generators())
        # An index names an example only if the loader holds the same examples each time it is made.
        if _some_examples(indexed, randomness) == _some_examples(again, randomness):
            with randomness.apart(seed):
                return _Examples(indexed, hold_out, seed)
    elif firsts[0] == firsts[-1] or isinstance(loader, Sequence):
        digests = _fixed_batches(open_loader, randomness, seed)
        if len(set(digests)) >= FEWEST_BATCHES_TO_SPLIT:
            return _FixedBatches(open_loader, digests, hold_out, seed)
    return _Stream(open_loader, _length(loader))


def _some_examples(indexed: IndexedData, randomness: Randomness) -> tuple[int, str]:
    dataset: Any = indexed.loader.dataset
    while isinstance(dataset, data.Subset):  # a random split is meant to be made once
        dataset = dataset.dataset
    spread = np.linspace(0, len(dataset) - 1, 8).astype(int).tolist()
    own_generators = Randomness(CPU)
    own_generators.adopt(indexed.generators())
    with randomness.apart(0), own_generators.apart(0):
        return indexed.size, digest([dataset[index] for index in spread])


def _fixed_batches(open_loader: OpenLoader, randomness: Randomness, seed: int) -> list[str]:
    """Each batch's fingerprint, if two seeds give the same batches and no example is in two of them."""
    digests: list[str] = []
    seen: set[int] = set()
    repeats = 0
    with randomness.apart(seed):
        for batch in open_loader():
            examples = row_digests(batch)
            repeats += len(examples & seen)
            seen |= examples
            digests.append(digest(batch))
            if len(digests) > MOST_BATCHES_SCANNED or repeats > 0.05 * len(seen) + 2:
                return []
    with randomness.apart(seed + 1):
        again = [digest(batch) for batch in islice(open_loader(), len(digests) + 1)]
    return digests if sorted(again) == sorted(digests) else []


def _length(loader: object) -> int | None:
    try:
        return len(loader) if isinstance(loader, Sized) else None
    except TypeError:  # a DataLoader over a stream
        return None


def _sample(loader: Any) -> Iterable[Batch]:
    if is_indexable(loader):
        return IndexedData(loader).sample(None, MOST_HELD_OUT_BATCHES)
    if isinstance(loader, Sequence):
        return [loader[at] for at in np.random.permutation(len(loader))[:MOST_HELD_OUT_BATCHES]]
    return _reservoir(islice(loader, MOST_BATCHES_SCANNED))


def _reservoir(batches: Iterable[Batch]) -> list[Batch]:
    """An even sample in random order, so that any leading part of it is an even sample too."""
    chooser = random.Random(0)
    kept: list[Batch] = []
    for seen, batch in enumerate(batches):
        if (place := chooser.randint(0, seen)) < MOST_HELD_OUT_BATCHES:
            kept.insert(place, copy_to(batch, CPU))
            del kept[MOST_HELD_OUT_BATCHES:]
    return kept


def _bounded(batches: Iterable[Batch]) -> list[Batch]:
    kept, size = [], 0
    for batch in batches:
        kept.append(copy_to(batch, CPU))
        size += size_in_bytes(batch)
        if size > MOST_HELD_OUT_BYTES:
            break
    return kept
