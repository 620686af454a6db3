"""The sequence of training batches for a seed: loaded once, and shared by every trial that uses it."""

import time
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from optadvisor.targets.batches import Batch, kept, size_in_bytes
from optadvisor.targets.faults import blame
from optadvisor.targets.randomness import Randomness

CACHE_BYTES = 512 * 2**20
CHUNK_BYTES = 4 * 2**20
LONGEST_CHUNK = 64


class Reader:
    """Reads under a random state of its own, so that a model's dropout cannot change its batches."""

    def __init__(
        self, open_batches: Callable[[], Iterator[Batch]], randomness: Randomness, seed: int
    ) -> None:
        self._randomness, self._open = randomness, open_batches
        self._state: int | list[Any] = seed + 2  # not the seed of the weights
        self._batches: Iterator[Batch] | None = None
        self._chunk = 1

    def read(self) -> tuple[list[Batch], int]:
        """A few more batches and their size. Swapping the random state for each one would be slow."""
        chunk = self._take(self._chunk)
        each = max(size_in_bytes(chunk[0]), size_in_bytes(chunk[-1]))
        self._chunk = max(1, min(2 * self._chunk, LONGEST_CHUNK, CHUNK_BYTES // each))
        return chunk, each * len(chunk)

    def one_by_one(self) -> Iterator[Batch]:
        """Never ahead of training, for a loader that training may steer."""
        while True:
            yield from self._take(1)

    def _take(self, count: int) -> list[Batch]:
        with blame("train_dataloader"), self._randomness.apart(self._state):
            if self._batches is None:
                self._batches = self._open()
            chunk = [kept(next(self._batches)) for _ in range(count)]
            self._state = self._randomness.state()
        return chunk


class _Stream:
    def __init__(self, reader: Reader) -> None:
        self.reader: Reader | None = reader
        self.batches: list[Batch] = []
        self.bytes = 0


class Streams:
    """Caches batches step by step, across epochs. Past the cap they are made again from the seed."""

    def __init__(self, open_reader: Callable[[float, int], Reader]) -> None:
        self._reader = open_reader
        self._streams: dict[tuple[float, int], _Stream] = {}
        self.seconds_a_batch = 0.0  # as lately measured

    def batches(self, fraction: float, seed: int) -> Iterator[Batch]:
        key = (fraction, seed)
        stream = self._streams.pop(key, None) or _Stream(self._reader(*key))
        self._streams[key] = stream  # the most recently used comes last
        for position in count():
            if position == len(stream.batches) and not self._extend(stream):
                break
            yield stream.batches[position]
        # The reader that filled the cache stands just past it, but only once.
        reader, stream.reader = stream.reader, None
        skip = 0 if reader else len(stream.batches)
        reader = reader or self._reader(*key)
        while True:
            chunk, _ = reader.read()
            yield from chunk[skip:]
            skip = max(0, skip - len(chunk))

    def _extend(self, stream: _Stream) -> bool:
        for key, other in list(self._streams.items())[:-1]:
            # An open reader may hold loader workers, so only a few are kept.
            if self._bytes() > CACHE_BYTES or len(self._streams) > 6:
                del self._streams[key]
                other.reader = None
        if stream.reader is None or stream.bytes > CACHE_BYTES:
            return False
        reader, stream.reader = stream.reader, None  # one that raises cannot go on
        started = time.perf_counter()
        chunk, size = reader.read()
        self.seconds_a_batch = (time.perf_counter() - started) / len(chunk)
        stream.reader = reader
        stream.batches += chunk
        stream.bytes += size
        return True

    def _bytes(self) -> int:
        return sum(stream.bytes for stream in self._streams.values())
