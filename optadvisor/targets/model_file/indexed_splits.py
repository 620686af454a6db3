"""Splitting indexable data: by example under torch's shuffling samplers, and else by whole batches."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from optadvisor.targets.batches import Batch
from optadvisor.targets.model_file.indexed import IndexedData
from optadvisor.targets.model_file.survey import Survey
from optadvisor.targets.model_file.training_data import (
    FEWEST_BATCHES_TO_SPLIT,
    FEWEST_EXAMPLES_TO_SPLIT,
    HELD_OUT_SHARE,
    MOST_HELD_OUT_BATCHES,
    STRETCHES,
    Mask,
    OpenLoader,
    TrainingData,
    choose,
    some_of,
    stated_length,
    stretches_apart,
    widened,
)

SMALL_DATA_EXAMPLES, SMALL_DATA_HELD_OUT_SHARE = 5_000, 0.2
FEWEST_SCALE_MODEL_EXAMPLES = 100
FEWEST_HELD_OUT_BATCHES = 8  # the spread between batches is how the held-out sample's noise is judged
LEAST_KEPT = 0.4  # of the data; with less, probes would train on another problem
LEAST_ACCEPTED = (
    0.1  # of a random sampler's batches, where those that touch held-out examples are passed over
)

IndexBatches = list[list[int]]


def split_indexed(indexed: IndexedData, hold_out: bool, seed: int) -> TrainingData:
    epoch = indexed.epoch()
    used = _mask(epoch, indexed.size)
    survey = Survey(indexed, used, seed) if hold_out and used.sum() >= FEWEST_EXAMPLES_TO_SPLIT else None
    split: TrainingData
    if indexed.is_shuffled:
        split = _Examples(indexed, used, survey, seed)
    else:
        split = _WholeBatches(indexed, epoch, survey, seed)
        if indexed.is_sequential and split.recurrence:  # repeats in every batch, or too few batches
            split = _Examples(indexed, used, survey, seed)
    split.redundancy = survey.redundancy if survey else 1.0
    split.batches_per_epoch = stated_length(indexed.loader)
    split.batch_size = len(epoch[0]) if epoch else None
    return split


def _mask(batches: Iterable[list[int]], size: int) -> Mask:
    mask = np.zeros(size, dtype=bool)
    mask[np.fromiter(chain.from_iterable(batches), np.int64)] = True
    return mask


class _Examples(TrainingData):
    """The sampler's indices are filtered, which keeps its weights, and gathered into whole batches."""

    def __init__(self, indexed: IndexedData, used: Mask, survey: Survey | None, seed: int) -> None:
        self._held: Mask | None = None
        self._allowed = np.ones(indexed.size, dtype=bool)
        self._stretches = STRETCHES if survey and survey.gap else 0
        self._kinds = survey.kinds if survey and not survey.gap else None
        examples = int(used.sum())
        if survey:
            share = SMALL_DATA_HELD_OUT_SHARE if examples < SMALL_DATA_EXAMPLES else HELD_OUT_SHARE
            held, allowed = self._sides(indexed.size, survey, share, seed)
            if (held & used).any() and (allowed & used).sum() >= LEAST_KEPT * examples:
                self.kind, self._held, self._allowed = "examples", held, allowed
                examples = round(
                    examples * allowed.mean() / (1 if self._kinds is None else survey.redundancy)
                )
            self.recurrence = float(self._held is None or survey.leaks(held, allowed))
        if examples >= FEWEST_SCALE_MODEL_EXAMPLES:
            self.smallest_fraction = min(
                1.0, max(FEWEST_SCALE_MODEL_EXAMPLES, 2 * indexed.sampler.batch_size) / examples
            )

    @staticmethod
    def _sides(size: int, survey: Survey, share: float, seed: int) -> tuple[Mask, Mask]:
        if survey.gap:
            held, allowed = stretches_apart(size, share, survey.gap, seed)
            return held, allowed & ~survey.with_equals(held)
        if survey.kinds is None:
            held = choose(np.ones(size, dtype=bool), share, seed)
            return held, ~held
        # One of each kind is scored, and its equals are left out.
        held = choose(survey.kinds == np.arange(size), share, seed)
        return held, ~survey.with_equals(held)

    def _share(self, fraction: float, seed: int) -> Mask:
        if self._kinds is None:
            return choose(self._allowed, fraction, seed, self._stretches)
        # A share of the copies would hold nearly every example, and so would not overfit as the real run does.
        firsts = self._allowed & (self._kinds == np.arange(len(self._kinds)))
        return choose(firsts, fraction, seed)[self._kinds]

    def endless(self, loader: Any, open_loader: OpenLoader, fraction: float, seed: int) -> Iterator[Batch]:
        indexed = IndexedData(loader)
        allowed = self._allowed if fraction == 1 else self._share(fraction, seed)
        size, pending = min(indexed.sampler.batch_size, int(allowed.sum())), list[int]()

        def gathered(epoch: Iterator[list[int]]) -> Iterator[list[int]]:
            for indices in map(np.asarray, epoch):
                pending.extend(indices[allowed[indices]].tolist())
                while len(pending) >= size:
                    yield pending[:size]
                    del pending[:size]

        return indexed.epochs(iter if allowed.all() else gathered)

    def set_aside(self, loader: Any, open_loader: OpenLoader, in_sequence: bool) -> Iterable[Batch]:
        if self._held is None:
            return ()
        indexed = IndexedData(loader)
        indices, size = (
            np.fromiter(chain.from_iterable(indexed.epoch()), np.int64),
            indexed.sampler.batch_size,
        )
        indices = np.random.permutation(indices[self._held[indices]])
        if not len(indices):
            return ()
        if indexed.sampler.drop_last and len(indices) >= size:
            parts = len(indices) // size
        else:
            parts = max(-(-len(indices) // size), min(FEWEST_HELD_OUT_BATCHES, len(indices) // 8))
        parts = min(parts, MOST_HELD_OUT_BATCHES)
        return indexed.load(part.tolist() for part in np.array_split(indices[: parts * size], parts))


class _WholeBatches(TrainingData):
    """A sampler's grouping may matter, as with pairs or buckets, so its batches are taken whole or not at all."""

    def __init__(self, indexed: IndexedData, epoch: IndexBatches, survey: Survey | None, seed: int) -> None:
        self._size, self._pool = indexed.size, epoch
        self._held: IndexBatches = []
        self._barred = np.zeros(indexed.size, dtype=bool)
        self._is_fixed = sorted(epoch) == sorted(indexed.epoch(1))
        # Its batches share no example, but are dealt anew each epoch, so hardly any would miss the held-out ones.
        self._is_dealt = not self._is_fixed and _mask(epoch, self._size).sum() >= 0.95 * sum(map(len, epoch))
        if survey:
            self._hold_out(survey, seed)
        if self._is_fixed or self._is_dealt:
            self.smallest_fraction = min(1.0, FEWEST_BATCHES_TO_SPLIT / max(len(self._pool), 1))

    def _hold_out(self, survey: Survey, seed: int) -> None:
        epoch, is_pooled = self._pool, self._is_fixed or self._is_dealt
        if is_pooled:
            stretches = (STRETCHES if 8 * STRETCHES * survey.gap < self._size else 1) * self._is_fixed
            chosen = choose(np.ones(len(epoch), dtype=bool), HELD_OUT_SHARE, seed, stretches)
            held = [batch for batch, is_held in zip(epoch, chosen, strict=True) if is_held]
        else:
            share = min(HELD_OUT_SHARE, 1 - LEAST_ACCEPTED ** (1 / len(epoch[0])))
            held = epoch[: int(share * self._size / len(epoch[0]))]
        held_mask = _mask(held, self._size)
        barred = survey.with_equals(widened(held_mask, survey.gap))
        pool = [batch for batch in epoch if not barred[batch].any()]
        least = LEAST_KEPT if is_pooled else LEAST_ACCEPTED / 4
        if len(epoch) < FEWEST_BATCHES_TO_SPLIT or not held or len(pool) < least * len(epoch):
            self.recurrence = 1
            return
        self.kind, self._held, self._barred, self._pool = "batches", held, barred, pool
        self.recurrence = float(survey.leaks(held_mask, ~barred))

    def endless(self, loader: Any, open_loader: OpenLoader, fraction: float, seed: int) -> Iterator[Batch]:
        indexed, pool, barred = IndexedData(loader), self._pool, self._barred
        if fraction < 1:
            chosen = choose(np.ones(len(pool), dtype=bool), fraction, seed, STRETCHES * self._is_fixed)
            pool = [batch for batch, is_chosen in zip(pool, chosen, strict=True) if is_chosen]
            barred = ~_mask(pool, self._size)
        if self._is_dealt and barred.any():
            return indexed.epochs(lambda _: (pool[place] for place in np.random.permutation(len(pool))))
        return indexed.epochs(lambda epoch: (batch for batch in epoch if not barred[np.asarray(batch)].any()))

    def set_aside(self, loader: Any, open_loader: OpenLoader, in_sequence: bool) -> Iterable[Batch]:
        return IndexedData(loader).load(iter(some_of(self._held, MOST_HELD_OUT_BATCHES, in_sequence)))
