"""A look at the content of indexable data, for splitting it without a leak."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from optadvisor.targets.model_file.content import (
    GAP_IN_REACHES,
    LEAKING,
    Example,
    is_leaking,
    overlap_reach,
    single_example,
)
from optadvisor.targets.model_file.indexed import IndexedData
from optadvisor.targets.model_file.training_data import FEWEST_EXAMPLES_TO_SPLIT, MOST_EXAMPLES_COMPARED, Mask

MOST_BYTES_COMPARED = 64 * 2**20
MOST_EXAMPLES_READ, MOST_BYTES_READ = 500_000, 2**31  # to find every repeat, once some are seen
FEW_REPEATS = 0.02  # a share of the examples, too small to change a ranking


class Survey:
    """`used` marks the examples that the sampler draws. Only those are read."""

    def __init__(self, indexed: IndexedData, used: Mask, seed: int) -> None:
        self._indexed, self._used = indexed, np.flatnonzero(used)
        self._sample: dict[int, Example] = {}
        places, size = (
            np.random.default_rng(seed).permutation(self._used)[:MOST_EXAMPLES_COMPARED].tolist(),
            0,
        )
        try:
            for place, example in zip(places, self._read(places), strict=True):
                self._sample[place], size = example, size + example.size
                if size > MOST_BYTES_COMPARED:
                    break
        except Exception:  # a collation that needs whole batches; any other fault shows again in training
            self._sample.clear()
        counts = Counter(example.identity for example in self._sample.values())
        self.is_legible = len(counts) >= FEWEST_EXAMPLES_TO_SPLIT or 0 < len(counts) == len(self._sample)
        # A sample holds both of a pair as often as it holds either one.
        twins = sum(count for count in counts.values() if count > 1)
        self._repeated = twins * len(self._used) / max(len(self._sample), 1) ** 2 if self.is_legible else 0
        whole_size = size * len(self._used) / max(len(self._sample), 1)
        self._is_readable = len(self._used) <= MOST_EXAMPLES_READ and whole_size <= MOST_BYTES_READ

    def _read(self, places: Iterable[int]) -> Iterator[Example]:
        return map(single_example, self._indexed.load([place] for place in places))

    def _example(self, place: int) -> Example:
        return self._sample.get(place) or next(self._read([place]))

    @cached_property
    def gap(self) -> int:
        if not self.is_legible:
            return 0
        reach = overlap_reach(lambda at: self._example(int(self._used[at])), len(self._used))
        return round(reach * (self._used[-1] - self._used[0] + 1) / len(self._used))

    @cached_property
    def kinds(self) -> np.ndarray | None:
        """For each example a number that equal ones share, where repeats matter and can all be found."""
        if self._repeated <= FEW_REPEATS or not self._is_readable:
            return None
        first_of: dict[int, int] = {}
        kinds = np.arange(self._indexed.size)
        for place, example in zip(self._used.tolist(), self._read(self._used.tolist()), strict=True):
            kinds[place] = first_of.setdefault(example.identity, place)
        return kinds

    @property
    def redundancy(self) -> float:
        copies = 1 if self.kinds is None else len(self._used) / len(np.unique(self.kinds[self._used]))
        return round(max(copies, self.gap / GAP_IN_REACHES), 2)

    def with_equals(self, mask: Mask) -> Mask:
        return mask if self.kinds is None else np.isin(self.kinds, self.kinds[mask])

    def leaks(self, held: Mask, trained: Mask) -> bool:
        if self.kinds is None and self._repeated > LEAKING:
            return True
        sides = (
            [example for place, example in self._sample.items() if side[place]] for side in (held, trained)
        )
        return self.is_legible and is_leaking(*sides)
