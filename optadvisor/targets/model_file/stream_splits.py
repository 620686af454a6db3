"""Splitting data that has no indices: whole batches known by their content, or not at all."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from optadvisor.errors import InputError
from optadvisor.targets.batches import Batch, digest
from optadvisor.targets.model_file.content import Example, examples_in, is_leaking, overlap_reach, seen_share
from optadvisor.targets.model_file.training_data import (
    FEWEST_BATCHES_TO_SPLIT,
    FEWEST_EXAMPLES_TO_SPLIT,
    HELD_OUT_SHARE,
    MOST_EXAMPLES_COMPARED,
    MOST_HELD_OUT_BATCHES,
    STRETCHES,
    OpenLoader,
    TrainingData,
    choose,
    some_of,
    stated_length,
    stretches_apart,
)
from optadvisor.targets.randomness import Randomness

MOST_BATCHES_SCANNED = 4_096
MOST_BATCHES_COUNTED = 50_000
MOST_BATCHES_COMPARED = 32
FEWEST_RECURRING = 5  # examples; fewer may be a coincidence


def split_stream(
    loader: object,
    open_loader: OpenLoader,
    may_be_fixed: bool,
    hold_out: bool,
    randomness: Randomness,
    seed: int,
) -> TrainingData:
    if may_be_fixed and (scanned := _fixed_batches(open_loader, randomness, seed)):
        return _FixedBatches(scanned, hold_out, seed)
    stream = _Stream()
    stream.batches_per_epoch = stated_length(loader)
    if hold_out:
        stream.recurrence = _recurrence(open_loader, randomness, seed)
    return stream


class _Stream(TrainingData):
    """Batches that cannot be told apart, so none can be set aside."""

    def endless(self, loader: Any, open_loader: OpenLoader, fraction: float, seed: int) -> Iterator[Batch]:
        return _repeated(loader, open_loader, lambda batch: True)

    def count_batches(self, open_loader: OpenLoader) -> int:
        count = sum(1 for _ in islice(open_loader(), MOST_BATCHES_COUNTED))
        return count if count < MOST_BATCHES_COUNTED else super().count_batches(open_loader)


def _repeated(loader: Any, open_loader: OpenLoader, is_wanted: Callable[[Batch], bool]) -> Iterator[Batch]:
    while True:
        is_dry = True
        for batch in filter(is_wanted, open_loader() if loader is None else loader):
            is_dry = False
            yield batch
        if is_dry:
            raise InputError(
                "train_dataloader gave no batches. It is called again whenever it runs dry, "
                "so it must return fresh batches each time, not an iterator that was used up."
            )
        loader = None


class _FixedBatches(TrainingData):
    """The same batches every epoch. They are held out in stretches, since their order may matter."""

    def __init__(self, scanned: dict[str, list[Example]], hold_out: bool, seed: int) -> None:
        digests = np.array(list(scanned))
        self.batches_per_epoch = len(digests)
        self._held, self._kept = digests[:0], digests
        if hold_out:
            in_order = list(islice(chain.from_iterable(scanned.values()), MOST_EXAMPLES_COMPARED))
            is_legible = len(in_order) >= FEWEST_EXAMPLES_TO_SPLIT
            reach = overlap_reach(in_order.__getitem__, len(in_order)) if is_legible else 0
            gap = -(-reach // max(len(scanned[digests[0]]), 1))
            held, kept = stretches_apart(len(digests), HELD_OUT_SHARE, gap, seed)
            if kept.any():
                self.kind, self._held, self._kept = "batches", digests[held], digests[kept]
            sides = (
                [example for name in side for example in scanned[name]] for side in (self._held, self._kept)
            )
            self.recurrence = float(not kept.any() or (is_legible and is_leaking(*sides)))
        self.smallest_fraction = min(1.0, FEWEST_BATCHES_TO_SPLIT / len(self._kept))

    def endless(self, loader: Any, open_loader: OpenLoader, fraction: float, seed: int) -> Iterator[Batch]:
        kept = set(self._kept[choose(np.ones(len(self._kept), dtype=bool), fraction, seed, STRETCHES)])
        is_all = len(kept) == self.batches_per_epoch
        return _repeated(loader, open_loader, lambda batch: is_all or digest(batch) in kept)

    def set_aside(self, loader: Any, open_loader: OpenLoader, in_sequence: bool) -> Iterable[Batch]:
        held = set(some_of(self._held.tolist(), MOST_HELD_OUT_BATCHES, in_sequence))
        return (batch for batch in open_loader() if digest(batch) in held) if held else ()


def _fixed_batches(open_loader: OpenLoader, randomness: Randomness, seed: int) -> dict[str, list[Example]]:
    """Each batch's fingerprint and some of its examples, if two seeds give the same batches and few repeat."""
    scanned: dict[str, list[Example]] = {}
    seen: set[int] = set()
    repeats = count = 0
    with randomness.apart(seed):
        for count, batch in enumerate(open_loader(), 1):
            examples = examples_in(batch)
            identities = {example.identity for example in examples}
            repeats += len(identities & seen)
            scanned[digest(batch)] = examples if len(seen) < 4 * MOST_EXAMPLES_COMPARED else examples[:2]
            seen |= identities
            if count > MOST_BATCHES_SCANNED or repeats > 0.05 * len(seen) + 2:
                return {}
    with randomness.apart(seed + 1):
        again = [digest(batch) for batch in islice(open_loader(), count + 1)]
    return scanned if len(scanned) >= FEWEST_BATCHES_TO_SPLIT and sorted(again) == sorted(scanned) else {}


def _recurrence(open_loader: OpenLoader, randomness: Randomness, seed: int) -> float:
    """From how much of one stretch of batches occurs in another."""

    def read(start: int) -> list[list[Example]]:
        with randomness.apart(start):
            batches = islice(_repeated(None, open_loader, lambda batch: True), 2 * MOST_BATCHES_COMPARED)
            return [examples_in(batch)[: MOST_EXAMPLES_COMPARED // 8] for batch in batches]

    ours, others = read(seed), read(seed + 1)
    if [e.identity for e in ours[0]] == [
        e.identity for e in others[0]
    ]:  # no seed moves it, so look further on
        ours, others = ours[:MOST_BATCHES_COMPARED], ours[MOST_BATCHES_COMPARED:]
    earlier, later = (list(chain.from_iterable(side)) for side in (ours, others))
    later = some_of(later, MOST_EXAMPLES_COMPARED // 2)
    share = seen_share(later, earlier)
    if (
        len({example.identity for example in earlier}) < FEWEST_EXAMPLES_TO_SPLIT
        or share * len(later) < FEWEST_RECURRING
    ):
        return 0.0
    return float(1 - (1 - share) ** (1 / len(ours)))
