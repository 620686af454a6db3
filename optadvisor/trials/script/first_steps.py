"""What a script's first few steps show, which are real: its model, its batches and its loop."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from optadvisor.targets.batches import digest, rows
from optadvisor.targets.pretrained import notice_pretraining
from optadvisor.targets.script.hooks import wrap
from optadvisor.targets.script.lines import Line, running_line
from optadvisor.targets.script.loaders import Loaders, loader_batch
from optadvisor.targets.script.models import model_of
from optadvisor.targets.soundness import Opposition
from optadvisor.targets.trace import Trace


class _TrainingTrace(Trace):
    """Of a stretch of the script, in which it may also load a batch or evaluate."""

    is_paused = False
    autocast: str | None = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if self.is_paused or not torch.is_grad_enabled():
            return func(*args, **(kwargs or {}))
        for device in ("cpu", "cuda", "mps"):
            if torch.is_autocast_enabled(device):
                self.autocast = str(torch.get_autocast_dtype(device)).removeprefix("torch.")
        return super().__torch_function__(func, types, args, kwargs)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.is_paused = True
        try:
            yield
        finally:
            self.is_paused = False


class Batches:
    """Counts the examples of a step: the loader's, or those that the model is called with."""

    def __init__(self, loaders: Loaders) -> None:
        self._loaders = loaders
        self._inputs: Any = None
        self._may_lead_with_time = False
        self.sizes: list[int | None] = []
        self.digests: list[str] = []
        self.stop = nn.modules.module.register_module_forward_pre_hook(self._before_call).remove

    def _before_call(self, module: nn.Module, inputs: Any) -> None:
        is_model = next(module.parameters(), None) is not None
        if self._inputs is None and torch.is_grad_enabled() and is_model and rows(inputs):
            self._inputs = inputs
            self._may_lead_with_time = any(
                getattr(each, "batch_first", True) is False for each in module.modules()
            )

    def note_backward(self) -> None:
        batch = self._inputs if self._loaders.last is None else self._loaders.last_batch
        size = self._loaders.last is not None and loader_batch(self._loaders.last)
        self.sizes.append(
            size or (None if self._may_lead_with_time and self._loaders.last is None else rows(batch))
        )
        self.digests.append(digest(batch))
        self._inputs = None


class FirstSteps:
    trace: _TrainingTrace

    def __init__(self, loaders: Loaders) -> None:
        self._loaders = loaders
        self.batches = Batches(loaders)
        self.accumulate = 1
        self.backward_line: Line | None = None
        self.clipping: tuple[float, Line | None] | None = None
        self.has_sparse_gradients = False
        self.opposition: Opposition | None = None
        self.update_seconds = 0.0  # so far; the clock below leaves them out
        self.losses: list[float] = []
        self._ended_at: list[float] = []
        self._tracing = ExitStack()
        wrap(nn.utils, "clip_grad_norm_", self._clip)

    def _clip(
        self, original: Callable[..., Any], parameters: Any, max_norm: float, *given: Any, **named: Any
    ) -> Any:
        if self.clipping is None and max_norm < float("inf"):  # which only measures the norm
            self.clipping = float(max_norm), running_line()
        return original(parameters, max_norm, *given, **named)

    def before_backward(self, loss: Tensor, weights: Sequence[Tensor], known: nn.Module | None) -> None:
        self._tracing.close()
        if self.losses and self.opposition is None:
            self.opposition = Opposition(self.trace, loss)
        self.batches.note_backward()
        if not hasattr(self, "model"):
            self.backward_line = running_line()
            self.model = model_of(weights, known)
            self.weights = digest([weight.detach() for weight in self.model.parameters()])
            self.pretraining = notice_pretraining(self.model.named_parameters())
            normalisers = (
                each for each in self.model.modules() if isinstance(each, nn.modules.batchnorm._BatchNorm)
            )
            self.has_batch_norm = any(each.training for each in normalisers)

    def after_step(self, loss: Tensor, passes: int) -> None:
        self.losses.append(float(loss))
        self.accumulate = max(self.accumulate, passes)
        self._ended_at.append(time.perf_counter() - self.update_seconds)
        if len(self.losses) == 1:  # the second step is traced, now that the model is known
            self.trace = self._tracing.enter_context(_TrainingTrace(self.model))
            self._loaders.around_loading = self.trace.paused

    @property
    def step_seconds(self) -> float:
        times = sorted(
            later - earlier for earlier, later in zip(self._ended_at[1:], self._ended_at[2:], strict=False)
        )
        return times[(len(times) - 1) // 2]
