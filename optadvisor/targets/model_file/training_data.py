"""The training data less whatever was set aside, and the choices that every way of splitting shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from optadvisor.errors import InputError
from optadvisor.targets.batches import Batch
from optadvisor.targets.profile import HeldOutKind

Mask = NDArray[np.bool_]
OpenLoader = Callable[[], Iterable[Batch]]
Item = TypeVar("Item")

HELD_OUT_SHARE = 0.1
MOST_HELD_OUT_BATCHES = 64
# With fewer distinct examples, fitting them is the whole task, and the training loss measures that.
FEWEST_EXAMPLES_TO_SPLIT = 50
FEWEST_BATCHES_TO_SPLIT = 4
MOST_EXAMPLES_COMPARED = 2_048
SCATTERED_BLOCKS = 1_024
STRETCHES = 4


class TrainingData(ABC):
    """A split as a value: it is applied to whichever loading of the model file it is given."""

    kind: HeldOutKind = "upcoming"
    smallest_fraction = 1.0
    batches_per_epoch: int | None = None
    redundancy = 1.0  # about how many times an epoch shows the same content, in repeats or in overlaps
    batch_size: int | None = None  # where the loader states it
    # The share of what probes are scored on that each training batch gives away; 1 for a split that leaks.
    recurrence = 0.0

    @abstractmethod
    def endless(self, loader: Any, open_loader: OpenLoader, fraction: float, seed: int) -> Iterator[Batch]:
        """Epoch after epoch of a seeded fraction of the data. `loader` is what `open_loader` first gave."""

    def set_aside(self, loader: Any, open_loader: OpenLoader, in_sequence: bool) -> Iterable[Batch]:
        return ()

    def count_batches(self, open_loader: OpenLoader) -> int:
        """The length of an epoch, for data that does not state it."""
        raise InputError("train_dataloader seems to have no end, so it has no epochs. Give --steps instead.")


def stated_length(loader: object) -> int | None:
    try:
        return len(loader) if isinstance(loader, Sized) else None
    except TypeError:  # a DataLoader over a stream
        return None


def choose(among: Mask, share: float, seed: int, stretches: int = 0) -> Mask:
    """A seeded share of these places: scattered, or in a few long stretches."""
    candidates = np.flatnonzero(among)
    count = max(1, round(stretches / share)) if stretches else SCATTERED_BLOCKS
    blocks = np.array_split(candidates, min(count, len(candidates)))
    chosen = np.random.default_rng(seed).permutation(len(blocks))[: max(1, round(share * len(blocks)))]
    mask = np.zeros(len(among), dtype=bool)
    mask[np.concatenate([blocks[block] for block in chosen])] = True
    return mask


def widened(mask: Mask, gap: int) -> Mask:
    """With every place that lies within `gap` of one in the mask."""
    before = np.concatenate([[0], np.cumsum(mask)])
    places = np.arange(len(mask))
    return before[np.minimum(places + gap + 1, len(mask))] > before[np.maximum(places - gap, 0)]


def stretches_apart(size: int, share: float, gap: int, seed: int) -> tuple[Mask, Mask]:
    """What to hold out and what is left to train on. Fewer stretches lose less to their gaps."""
    held = choose(np.ones(size, dtype=bool), share, seed, STRETCHES if 8 * STRETCHES * gap < size else 1)
    return held, ~widened(held, gap)


def some_of(items: Sequence[Item], count: int, in_sequence: bool = False) -> list[Item]:
    """In their order: evenly spaced, so that sorted data has no advantage, or else the first."""
    if in_sequence or len(items) <= count:
        return list(items[:count])
    return [items[(2 * place + 1) * len(items) // (2 * count)] for place in range(count)]
