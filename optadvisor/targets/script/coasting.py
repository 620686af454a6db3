"""Letting a script run on with its weights frozen, at almost no cost, and noticing when it evaluates.

A call of the model that led to a backward pass is remembered by where it was made, and answered from memory
from then on. Every other call is computed, so an evaluation is the script's own.
"""

import inspect
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import torch
from torch import nn

from optadvisor.targets.batches import map_tensors, tensors
from optadvisor.targets.script.hooks import wrap
from optadvisor.targets.script.loaders import Loaders


class Coasting:
    def __init__(self, loaders: Loaders, on_call: Callable[[bool], None], *, remembers: bool) -> None:
        """`on_call` is told whether each call of the model is one for training."""
        self._loaders, self._on_call, self._remembers = loaders, on_call, remembers
        self._depth = 0
        self._has_weights: dict[nn.Module, bool] = {}
        self._confirmed: dict[Hashable, Any] = {}
        self._unconfirmed: dict[Hashable, Any] = {}
        self._buffers: dict[torch.Tensor, torch.Tensor] = {}
        self._zeros: dict[torch.Tensor, torch.Tensor] = {}
        wrap(nn.Module, "__call__", self._call)

    @property
    def has_unexplained_calls(self) -> bool:
        """Made as if for training, with no backward pass since: an evaluation that sets no mode."""
        return bool(self._unconfirmed)

    def note_backward(self) -> bool:
        """Whether the model was computed for it."""
        computed, self._unconfirmed = self._unconfirmed, {}
        self._confirmed |= computed
        return bool(computed)

    def give_zero_gradients(self, weights: Iterable[torch.Tensor]) -> None:
        """In place of a backward pass, for the script to clip, unscale or log."""
        for weight in weights:
            if weight.grad is None and weight.requires_grad:
                if weight not in self._zeros:
                    self._zeros[weight] = torch.zeros_like(weight)
                weight.grad = self._zeros[weight]

    def _call(self, original: Callable[..., Any], module: nn.Module, *inputs: Any, **named: Any) -> Any:
        if self._depth or not self._is_model(module):
            return original(module, *inputs, **named)
        trains = torch.is_grad_enabled()
        key = self._key(module, [inputs, named]) if trains else None
        # A pretrained model may be left in eval mode to train, which the backward pass after it then shows.
        self._on_call(
            trains and (module.training or self._loaders.is_giving_training_data or key in self._confirmed)
        )
        if self._remembers and key in self._confirmed:
            return self._confirmed[key]
        statistics = [(buffer, buffer.clone()) for buffer in module.buffers()] if trains else []
        self._depth += 1
        try:
            output = original(module, *inputs, **named)
        finally:
            self._depth -= 1
        for buffer, before in statistics:  # BatchNorm's are frozen too
            if buffer.shape == before.shape:
                buffer.data.copy_(before)
        if trains:
            self._unconfirmed[key] = map_tensors(output, torch.Tensor.detach) if self._remembers else None
        return output

    def _is_model(self, module: nn.Module) -> bool:
        """Transforms, losses and metrics are modules too."""
        if module not in self._has_weights:
            self._has_weights[module] = next(module.parameters(), None) is not None
        return self._has_weights[module]

    def _key(self, module: nn.Module, inputs: Any) -> Hashable:
        frame, stack = inspect.currentframe(), []
        while frame:
            stack.append((id(frame.f_code), frame.f_lasti))
            frame = frame.f_back
        given = [each for each in (*inputs[0], *inputs[1].values()) if not isinstance(each, nn.Module)]
        return (
            module,
            module.training,
            id(self._loaders.last),
            *stack,
            *(tensor.shape for tensor in tensors(given)),
        )
