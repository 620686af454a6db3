"""What a GPU does that a CPU does not, imitated on the CPU's tensors."""

import warnings
import weakref
from contextlib import ExitStack, contextmanager

import torch
from torch.utils._python_dispatch import TorchDispatchMode

WAITING = ("_local_scalar_dense", "nonzero", "equal", "_linalg_check_errors")


class Mode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return self.call(operation, args, kwargs or {})


def tensors_in(values):
    if isinstance(values, list | tuple | dict):
        parts = values.values() if isinstance(values, dict) else values
        return [tensor for part in parts for tensor in tensors_in(part)]
    return [values] if isinstance(values, torch.Tensor) else []


class SyncDebugging(Mode):
    def call(self, operation, args, kwargs):
        if operation.overloadpacket.__name__ in WAITING:
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)
        return operation(*args, **kwargs)


class CUDAGraph(Mode):
    """Holds operations with their Python values frozen. Capturing changes no tensor, and fails at a wait."""

    def __init__(self):
        super().__init__()
        self.calls, self.before, self.seen = [], [], set()

    def call(self, operation, args, kwargs):
        assert operation.overloadpacket.__name__ not in WAITING, "A failed capture has spoiled the process."
        for storage in (tensor.untyped_storage() for tensor in tensors_in((args, kwargs))):
            if storage._cdata not in self.seen:
                self.seen.add(storage._cdata)
                self.before.append((storage, storage.clone()))
        result = operation(*args, **kwargs)
        self.calls.append((operation, args, kwargs, result))
        return result

    def replay(self):
        fresh = {}

        def current(value):
            return [*map(current, value)] if isinstance(value, list | tuple) else fresh.get(id(value), value)

        with torch.no_grad():
            for operation, args, kwargs, recorded in self.calls:
                result = operation(*current(args), **{name: current(x) for name, x in kwargs.items()})
                fresh.update(zip(map(id, tensors_in(recorded)), tensors_in(result), strict=True))


@contextmanager
def capturing(graph, capture_error_mode):
    with torch.random.fork_rng(devices=[]), graph:
        yield
    for storage, saved in graph.before:
        storage.copy_(saved)


def imitate_cuda(monkeypatch):
    """Takes every path that CUDA would, through torch.cuda's own names."""
    debugging = ExitStack()
    stand_ins = {
        "CUDAGraph": CUDAGraph,
        "graph": capturing,
        "current_stream": lambda: None,
        "set_stream": lambda stream: None,
        "get_sync_debug_mode": lambda: 0,
        "set_sync_debug_mode": lambda mode: (
            debugging.enter_context(SyncDebugging()) if mode else debugging.close()
        ),
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    for module in ("targets.devices", "trials.lanes", "trials.loop", "trials.stacked"):
        monkeypatch.setattr(f"optadvisor.{module}.is_gpu", lambda device: True)
    monkeypatch.setattr("optadvisor.trials.graphs.is_captured", lambda device: True)
    monkeypatch.setattr("optadvisor.trials.graphs.FEWEST_STEPS", {"cpu": 16})


class Memory(Mode):
    """Counts the bytes of live tensors, and refuses to go past a limit."""

    def __init__(self, limit=float("inf")):
        super().__init__()
        self.limit, self.peak, self.live = limit, 0, {}

    def call(self, operation, args, kwargs):
        result = operation(*args, **kwargs)
        for storage in (tensor.untyped_storage() for tensor in tensors_in(result)):
            if storage._cdata not in self.live:
                self.live[storage._cdata] = storage.nbytes()
                weakref.finalize(storage, self.live.pop, storage._cdata)
        self.peak = max(self.peak, used := sum(self.live.values()))
        if used > self.limit:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return result


@contextmanager
def limited_memory(device, limit=None):
    """Yields a function that gives the peak so far."""
    if device != "cuda":
        with Memory(limit or float("inf")) as memory:
            yield lambda: memory.peak
        return
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1] if limit else 1.0)
    try:
        yield torch.cuda.max_memory_reserved
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


# Appended to a model file: after a value out of range, every later call in the process fails.
DEVICE_ASSERT = """
class _Spoiled(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if any(isinstance(each, (torch.Tensor, list)) for each in args) and "set_state" not in str(function):
            raise RuntimeError("CUDA error: device-side assert triggered")
        return function(*args, **kwargs or {})

def binary_cross_entropy(chances, targets):
    try:
        return -(targets * (chances + 1e-6).log() + (1 - targets) * (1 + 1e-6 - chances).log()).mean()
    finally:
        values = chances.detach()
        while torch._C._functorch.is_functorch_wrapped_tensor(values):
            values = torch._C._functorch.get_unwrapped(values)
        with torch._C._DisableFuncTorch():
            if not values.isfinite().all():
                _Spoiled().__enter__()
"""
