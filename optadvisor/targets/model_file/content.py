"""Examples known by their content: which are equal, whether neighbours overlap, and whether a split leaks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from optadvisor.targets.batches import Batch, leaves, rows

FEWEST_FEATURES = 4  # fewer numbers are a label or an id, which equal inputs need not share
SHORTEST_LINE, LONGEST_LINE = 6, 1_024
PAIRS_COMPARED = 16
CLOSER = 0.1  # than unrelated examples are, for neighbours that overlap
GAP_IN_REACHES = 3  # overlap is seen down to a quarter of a line, and targets may lie beyond it
RUN_LENGTH = 16  # of the runs of numbers that are looked for in other examples
NEARLY_ALL = 0.9
LEAKING = 0.25  # the share of held-out examples seen in training, beyond chance


@dataclass(frozen=True)
class Example:
    identity: int
    lines: tuple[tuple[Any, ...], ...]  # for each of its arrays, a line of numbers along each axis
    size: int  # in bytes

    @classmethod
    def of(cls, arrays: Sequence[Any]) -> "Example":
        inputs = [array for array in arrays if array.size >= FEWEST_FEATURES] or arrays
        return cls(
            hash(tuple(array.tobytes() for array in inputs)),
            tuple(_lines(array) for array in inputs),
            sum(array.nbytes for array in arrays),
        )


def _lines(array: Any) -> tuple[Any, ...]:
    middle = [size // 2 for size in array.shape]
    axes = (axis for axis, size in enumerate(array.shape) if size >= SHORTEST_LINE)
    return tuple(
        array[(*middle[:axis], slice(LONGEST_LINE), *middle[axis + 1 :])].astype(float) for axis in axes
    )


def _arrays(batch: Batch) -> list[Any]:
    arrays = []
    for leaf in leaves(batch):
        if isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided:
            real = leaf.detach().real.cpu()
            leaf = (real.float() if real.dtype == torch.bfloat16 else real).numpy()
        elif isinstance(leaf, str | bytes):
            leaf = np.frombuffer(leaf.encode(errors="replace") if isinstance(leaf, str) else leaf, np.uint8)
        if not isinstance(leaf, torch.Tensor) and (array := np.asarray(leaf)).dtype.kind in "biuf":
            arrays.append(array)
    return arrays


def single_example(batch: Batch) -> Example:
    """From a batch of one."""
    return Example.of(_arrays(batch))


def examples_in(batch: Batch) -> list[Example]:
    count = rows(batch) or 0
    columns = [array for array in _arrays(batch) if array.shape[:1] == (count,)]
    return [Example.of([column[row] for column in columns]) for row in range(count if columns else 0)]


def _views(examples: Sequence[Example]) -> list[tuple[int, int]]:
    """The (array, axis) of each line that all these examples have."""
    each = [
        {(array, axis) for array, own in enumerate(e.lines) for axis in range(len(own))} for e in examples
    ]
    return sorted(set.intersection(*each)) if each else []


def _misfit(first: Any, second: Any) -> float:
    """One less the best correlation of two lines, over all shifts but none. Rescaling one does not change it."""
    length = min(len(first), len(second))
    a, b = (np.nan_to_num(line[:length] - line[:length].mean()) for line in (first, second))
    ones = np.ones(length)
    pairs = ((ones, ones), (a, ones), (ones, b), (a * a, ones), (ones, b * b), (a, b))
    count, sum_a, sum_b, square_a, square_b, product = (np.correlate(x, y, "full") for x, y in pairs)
    spread = (square_a - sum_a**2 / count) * (square_b - sum_b**2 / count)
    usable = (count >= max(FEWEST_FEATURES, length / 4)) & (count < length) & (spread > 1e-12 * spread.max())
    fits = (product - sum_a * sum_b / count)[usable] / np.sqrt(spread[usable])
    return float(1 - fits.max(initial=0))


def overlap_reach(example_at: Callable[[int], Example], size: int) -> int:
    """How many places apart two examples must be to share nothing, as windows on a text or a series do.

    0 where neighbours do not overlap.
    """
    places = np.linspace(0, size // 2 - 1, PAIRS_COMPARED).astype(int).tolist()
    firsts = [example_at(place) for place in places]

    def misfit(view: tuple[int, int], distance: int) -> float:
        pairs = [(first, example_at(place + distance)) for first, place in zip(firsts, places, strict=True)]
        usable = [pair for pair in pairs if view in _views(pair)]
        return float(
            np.median([_misfit(*(e.lines[view[0]][view[1]] for e in pair)) for pair in usable] or [1])
        )

    reach = 0
    for view in _views(firsts):
        far = min(size // 2, 2 * len(firsts[0].lines[view[0]][view[1]]))
        unrelated, distance = misfit(view, far), 1
        while distance < far and misfit(view, distance) < CLOSER * unrelated - 1e-9:
            distance *= 2
        reach = max(reach, GAP_IN_REACHES * distance if distance > 1 else 0)
    return reach


def _runs(line: Any, length: int) -> Any:
    mixers = np.arange(1, 2 * length, 2, dtype=np.uint64) ** np.uint64(23)
    bits = np.ascontiguousarray(line).view(np.uint64)
    return sliding_window_view(bits ^ (bits >> np.uint64(29)), length) @ mixers


def seen_share(held: Sequence[Example], trained: Sequence[Example]) -> float:
    """The share of `held` that occurs in `trained`, whole or in shifted pieces."""
    if not held or not trained:
        return 0.0
    known = {example.identity for example in trained}
    share = float(np.mean([example.identity in known for example in held]))
    for array, axis in _views([*held, *trained]):
        length = min(RUN_LENGTH, len(held[0].lines[array][axis]) // 2)
        ours, theirs = (
            [line for example in side if len(line := example.lines[array][axis]) > length]
            for side in (held, trained)
        )
        if (
            length < RUN_LENGTH // 2
            or not ours
            or not theirs
            or len({line.tobytes() for line in ours}) < len(ours) / 2
        ):
            continue  # too short to be known again, or a mask or a grid that many examples share
        runs = set(_runs(np.concatenate(theirs), length).tolist())
        # Padding and small alphabets recur by chance, and then they recur backwards too.
        forwards, backwards = (
            np.mean(
                [
                    np.mean([run in runs for run in _runs(line[::way], length).tolist()]) >= NEARLY_ALL
                    for line in ours
                ]
            )
            for way in (1, -1)
        )
        share = max(share, float(forwards - backwards))
    return share


def is_leaking(held: Sequence[Example], trained: Sequence[Example]) -> bool:
    return seen_share(held[:: len(held) // 64 + 1], trained) > LEAKING
