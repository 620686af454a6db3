"""On CUDA, a step's forward and backward passes replayed as one captured graph."""

import pickle
import random

import numpy as np
import torch
from torch import Tensor

from optadvisor.targets.batches import Batch, leaves, tensors
from optadvisor.targets.model_file.workload import Workload
from optadvisor.trials.stacked import StackedModel

EAGER_STEPS = 3  # capture needs the kernels chosen and the memory pools warm


def _form(batches: list[Batch]) -> list[object]:
    return [(leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else repr(leaf) for leaf in leaves(batches)]


def _host_randomness() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()))


class Backward:
    """Calls `StackedModel.backward`, through a graph once that is known to change nothing."""

    def __init__(self, workload: Workload, stacked: StackedModel) -> None:
        self._workload, self._stacked = workload, stacked
        self._may_capture = workload.device.type == "cuda"
        self._forms: list[list[object]] = []
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batches: list[Batch]) -> Tensor:
        if self._may_capture and len(self._forms) == EAGER_STEPS:
            self._capture(batches)
        if self._graph is not None and _form(batches) == self._forms[0]:
            for static, fresh in zip(self._inputs, tensors(batches), strict=True):
                static.copy_(fresh, non_blocking=True)
            self._graph.replay()
            return self._losses.clone()
        if not self._may_capture:
            return self._eager(batches)
        # A graph would freeze the shapes, and any random number drawn on the host.
        before = _host_randomness()
        losses = self._eager(batches)
        self._forms.append(_form(batches))
        self._may_capture = self._forms[-1] == self._forms[0] and _host_randomness() == before
        return losses

    def _eager(self, batches: list[Batch]) -> Tensor:
        return self._stacked.backward([self._workload.on_device(batch) for batch in batches])

    def _capture(self, batches: list[Batch]) -> None:
        self._may_capture = False
        if _form(batches) != self._forms[0]:
            return
        static = [self._workload.on_device(batch) for batch in batches]
        self._inputs = tensors(static)
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        try:
            with torch.cuda.graph(graph):
                self._losses = self._stacked.backward(static)
        except RuntimeError:  # the model waits on the device, as `.item()` does
            torch.cuda.set_stream(stream)
            return
        self._graph = graph
