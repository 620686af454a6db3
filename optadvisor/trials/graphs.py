"""Work that is done again and again on the same tensors, replayed without Python once that is proved equal."""

import dataclasses
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from optadvisor.targets.batches import SCALARS, Batch, digest, map_tensors
from optadvisor.targets.model_file.workload import Workload
from optadvisor.trials.tape import Peeking, Tape

# Shorter trials do not repay the recording. Other devices have no way to replay.
FEWEST_STEPS = {"cpu": 100, "cuda": 16}
MOST_GRAPHS, MOST_COUNTED = 4, 64
PROOFS_APART = 8  # each comes after this many times as many runs as the last
TOLERANCE = 1e-3  # of the change that the work makes

Work = Callable[[], None]


def repays_replaying(device: torch.device, steps: int) -> bool:
    return device.type in FEWEST_STEPS and steps >= FEWEST_STEPS[device.type]


def is_captured(device: torch.device) -> bool:
    """As a CUDA graph. A CPU replays its tape."""
    return device.type == "cuda"


@contextmanager
def noting_waits(device: torch.device) -> Iterator[list[str]]:
    """Afterwards the list holds torch's word of each wait on the device."""
    waits: list[str] = []
    if not is_captured(device):
        yield waits
        return
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")  # an error would leave the step half done
        try:
            yield waits
        finally:
            torch.cuda.set_sync_debug_mode(before)
    waits += [str(each.message) for each in caught or () if "called a synchronizing" in str(each.message)]


def _capture(work: Work) -> Work:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
    try:
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):  # a loader's thread may pin memory
            work()
    except RuntimeError as error:
        torch.cuda.set_stream(stream)  # which a failed capture does not put back
        raise RuntimeError("There was an error during capture of a CUDA graph.") from error
    return graph.replay


def _agrees(before: Tensor, expected: Tensor, found: Tensor) -> bool:
    if not expected.is_floating_point():
        return torch.equal(expected, found)
    before, expected, found = (each.double().nan_to_num(0, 0, 0) for each in (before, expected, found))
    return bool((found - expected).norm() <= TOLERANCE * (expected - before).norm() + 1e-7 * expected.norm())


def _put(tensors: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    for tensor, value in zip(tensors, values, strict=True):
        tensor.copy_(value)


class Graph:
    """The first run is eager and watched. The second, and ever fewer later ones, run both ways and must agree.

    `work` has run before, and leaves its results in tensors that outlive it. `count` moves any count that it
    keeps on the host by so many runs.
    """

    def __init__(self, workload: Workload, work: Work, count: Callable[[int], None] = lambda runs: None):
        self._workload, self._work, self._count = workload, work, count
        self._tape: Tape | None = None
        self._replay: Work | None = None
        self._runs, self._next_proof = 0, 2

    def __call__(self) -> None:
        self._runs += 1
        if self._runs == 1:
            self._watch()
        elif self._tape is None:
            self._work()
        elif self._replay is None or self._runs == self._next_proof:
            self._prove(self._tape)
        else:
            self._replay()
            self._count(1)

    def _watch(self) -> None:
        device, randomness = self._workload.device, self._workload.randomness
        on_host = digest(randomness.state_beside(device))
        with noting_waits(device) as waits, Peeking() as peeking, Tape(device) as tape:
            self._work()
        is_pure = not waits and not peeking.is_seen and digest(randomness.state_beside(device)) == on_host
        self._tape = tape if is_pure and tape.can_replay else None

    def _prove(self, tape: Tape) -> None:
        randomness, tensors, was_used = self._workload.randomness, tape.changed, self._replay is not None
        before, drawn_before = [each.clone() for each in tensors], randomness.state()
        self._work()
        expected, drawn = [each.clone() for each in tensors], randomness.state()
        _put(tensors, before)
        randomness.restore(drawn_before)
        if not was_used and is_captured(self._workload.device):
            self._count(-1)
            self._replay = _capture(self._work)
        replay = self._replay = self._replay or tape.replay
        try:
            replay()
            is_equal = all(map(_agrees, before, expected, tensors)) and digest(randomness.state()) == digest(
                drawn
            )
        except (RuntimeError, ValueError):
            if is_captured(self._workload.device):
                raise
            is_equal = False  # a kernel that cannot write into a tensor that it is given
        _put(tensors, expected)
        randomness.restore(drawn)
        self._next_proof *= PROOFS_APART
        if was_used and not is_equal:
            raise RuntimeError("Replayed steps no longer equal the model's own.")
        if not is_equal:
            self._tape = self._replay = None


class _Opaque(Exception):
    """A graph would go on reading whatever such a batch hides."""


def _form(batch: Batch, tensors: list[Tensor]) -> Any:
    """All of a batch but its tensors' numbers. The tensors are added to the list."""
    if isinstance(batch, Tensor) and batch.layout == torch.strided and not batch.is_nested:
        tensors.append(batch)
        return batch.shape, batch.dtype
    if isinstance(batch, SCALARS):
        return repr(batch)
    if isinstance(batch, list | tuple) and not isinstance(batch, PackedSequence):
        return type(batch), *[_form(item, tensors) for item in batch]
    if isinstance(batch, Mapping) or (dataclasses.is_dataclass(batch) and not hasattr(batch, "to")):
        named = batch if isinstance(batch, Mapping) else getattr(batch, "__dict__", None)
        if named is not None:
            return type(batch), *[(key, _form(item, tensors)) for key, item in named.items()]
    raise _Opaque


class BatchGraphs:
    """Calls `work` on batches, through a graph for each form of them that recurs."""

    def __init__(self, workload: Workload, work: Callable[[list[Batch]], None], may_replay: bool) -> None:
        self._workload, self._work, self._may_replay = workload, work, may_replay
        self._seen: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, tuple[Graph, list[Tensor]]] = {}

    def __call__(self, batches: list[Batch]) -> None:
        fresh: list[Tensor] = []
        try:
            form = _form(batches, fresh) if self._may_replay else None
        except _Opaque:
            form, self._may_replay = None, False
        if form not in self._graphs:
            moved = [self._workload.on_device(batch) for batch in batches]
            if form is None or not self._is_worth_a_graph(form):
                return self._work(moved)
            inputs: list[Tensor] = []
            _form(moved, inputs)
            self._graphs[form] = Graph(self._workload, partial(self._on_aliases, moved)), inputs
        graph, inputs = self._graphs[form]
        for fixed, tensor in zip(inputs, fresh, strict=True):
            fixed.copy_(tensor, non_blocking=True)
        return graph()

    def _on_aliases(self, batches: list[Batch]) -> None:
        self._work(map_tensors(batches, Tensor.detach))  # the loss may pop from a dict, or reshape in place

    def _is_worth_a_graph(self, form: Hashable) -> bool:
        if form in self._seen or len(self._seen) < MOST_COUNTED:
            self._seen[form] += 1
        return self._seen[form] > 1 and len(self._graphs) < MOST_GRAPHS
