"""The sequence of training batches for a seed: loaded once, and shared by every trial that uses it."""

import time
from collections.abc import Iterator
from itertools import count
from typing import Any

from optadvisor.targets.batches import Batch, copy_to, size_in_bytes
from optadvisor.targets.faults import blame
from optadvisor.targets.model_file.split import CPU, TrainingData
from optadvisor.targets.randomness import Randomness

CACHE_BYTES = 512 * 2**20
CHUNK_BYTES = 4 * 2**20
LONGEST_CHUNK = 64


class _Reader:
    """Reads under a random state of its own, so that a model's dropout cannot change its batches."""

    def __init__(self, training: TrainingData, randomness: Randomness, fraction: float, seed: int) -> None:
        self._randomness = randomness
        self._state: int | list[Any] = seed + 2  # not the seed of the weights
        self._open = lambda: training.endless(fraction, seed)
        self._batches: Iterator[Batch] | None = None
        self._chunk = 1

    def read(self) -> tuple[list[Batch], int]:
        """A few more batches and their size. Swapping the random state for each one would be slow."""
        with blame("train_dataloader"), self._randomness.apart(self._state):
            if self._batches is None:
                self._batches = self._open()
            chunk = [copy_to(next(self._batches), CPU) for _ in range(self._chunk)]
            self._state = self._randomness.state()
        each = max(size_in_bytes(chunk[0]), size_in_bytes(chunk[-1]))
        self._chunk = max(1, min(2 * self._chunk, LONGEST_CHUNK, CHUNK_BYTES // each))
        return chunk, each * len(chunk)


class _Stream:
    def __init__(self, reader: _Reader) -> None:
        self.reader: _Reader | None = reader
        self.batches: list[Batch] = []
        self.bytes = 0


class Streams:
    """Caches batches step by step, across epochs. Past the cap they are made again from the seed."""

    def __init__(self, training: TrainingData, randomness: Randomness) -> None:
        self._training, self._randomness = training, randomness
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

    def _reader(self, fraction: float, seed: int) -> _Reader:
        return _Reader(self._training, self._randomness, fraction, seed)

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
