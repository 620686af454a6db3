"""One model run on many sets of weights at once, all held in one flat tensor."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch.overrides import TorchFunctionMode

from optadvisor.targets.batches import Batch
from optadvisor.targets.devices import is_gpu
from optadvisor.targets.model_file.workload import Workload

Place = tuple[dict[str, Tensor], str]
LAYERS_WITH_BIAS = (nn.functional.linear, torch.addmm, torch.conv1d, torch.conv2d, torch.conv3d)


def _places(model: nn.Module, tensors: Sequence[Tensor], table: str) -> list[list[Place]]:
    """Every place in the model that holds each tensor: a tied weight has several."""
    found: dict[int, list[Place]] = {id(tensor): [] for tensor in tensors}
    for module in model.modules():
        held = getattr(module, table)
        for name, tensor in held.items():
            found.get(id(tensor), []).append((held, name))
    return list(found.values())


def _dropout(inputs: Tensor, **options: Any) -> Tensor:
    """A GPU's fused dropout draws other masks than `vmap`'s, so they are drawn outside it."""
    shape, dtype, device = inputs.shape, inputs.dtype, inputs.device
    with temporarily_clear_interpreter_stack():
        mask = nn.functional.dropout(torch.ones(shape, dtype=dtype, device=device), **options)
    return inputs * mask


def _autocast(value: Any) -> Any:
    """`vmap` takes a layer apart before autocast sees it, and would add its bias in single precision."""
    if not isinstance(value, Tensor) or value.dtype != torch.float32:
        return value
    kind = value.device.type
    return value.to(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else value


class _AsAlone(TorchFunctionMode):
    """Makes these calls do in each lane what they do outside `vmap`."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        options = kwargs or {}
        if func is nn.functional.dropout and options["training"] and not options["inplace"]:
            return _dropout(*args, **options)
        if func in LAYERS_WITH_BIAS:
            return func(*map(_autocast, args), **{name: _autocast(value) for name, value in options.items()})
        return func(*args, **options)


class StackedModel:
    """`weights` and `gradients` are (lanes, parameters), so that one call can update many tensors."""

    def __init__(self, workload: Workload, model: nn.Module, names: Sequence[str], lanes: int) -> None:
        self._workload, self._model, self._lanes = workload, model, lanes
        self._parameters = [model.get_parameter(name) for name in names]
        self._own_buffers = list(model.buffers())
        self.weights = torch.cat([tensor.detach().reshape(1, -1) for tensor in self._parameters], 1).repeat(
            lanes, 1
        )
        self.gradients = torch.zeros_like(self.weights)
        self.buffers = self._own_buffers
        self._leaves: list[Tensor] = list(self._parameters)
        if lanes == 1:  # no batching is needed, so this also serves models that `vmap` cannot run
            for parameter, view in zip(self._parameters, self.views(self.weights), strict=True):
                parameter.data = view[0]
            return
        self._leaves = [view.detach().requires_grad_() for view in self.views(self.weights)]
        self.buffers = [buffer.expand(lanes, *buffer.shape).clone() for buffer in self._own_buffers]
        self._places = _places(model, self._parameters, "_parameters") + _places(
            model, self._own_buffers, "_buffers"
        )

    def views(self, flat: Tensor) -> list[Tensor]:
        parts = flat.split([parameter.numel() for parameter in self._parameters], 1)
        return [part.view(len(flat), *like.shape) for part, like in zip(parts, self._parameters, strict=True)]

    def losses(self, batch: Batch) -> Tensor:
        """`batch` is already a copy on the device."""
        if self._lanes == 1:
            return self._workload.loss(self._model, batch).reshape(1)

        def one_lane(*tensors: Tensor) -> Tensor:
            self._hold(tensors)
            return self._workload.loss(self._model, batch).reshape(())

        # The same dropout in every lane, as separate runs from one seed would draw.
        with _AsAlone() if is_gpu(self._workload.device) or self._workload.loop.autocast else nullcontext():
            return torch.vmap(one_lane, randomness="same")(*self._leaves, *self.buffers)

    def backward(self, batches: list[Batch], scale: Tensor | None = None) -> Tensor:
        """Fill `gradients` with the mean over the batches, times any scale, and return each lane's mean loss."""
        seen: list[Tensor] = []
        for batch in batches:
            losses = self.losses(batch)
            total = losses.sum() if scale is None else losses.sum() * (scale / len(batches))
            parts = [part.reshape(self._lanes, -1) for part in torch.autograd.grad(total, self._leaves)]
            if seen:
                self.gradients += torch.cat(parts, 1)
            else:
                torch.cat(parts, 1, out=self.gradients)
            seen.append(losses.detach())
        if len(batches) == 1:
            return seen[0]
        if scale is None:
            self.gradients /= len(batches)
        return torch.stack(seen).mean(0)

    def is_intact(self) -> bool:
        """False once the model has replaced a weight or a buffer, as `weight.data = ...` does."""
        if self._lanes > 1:
            return True
        views = self.views(self.weights)
        return all(leaf.data_ptr() == view.data_ptr() for leaf, view in zip(self._leaves, views, strict=True))

    def lane_model(self, lane: int) -> nn.Module:
        if self._lanes > 1:
            own = [*self._parameters, *self._own_buffers]
            for tensor, stacked in zip(own, [*self._leaves, *self.buffers], strict=True):
                tensor.data = stacked.detach()[lane].clone()
            self._hold(own)
        return self._model

    def _hold(self, tensors: Sequence[Tensor]) -> None:
        # What `torch.func.functional_call` does, less the bookkeeping that it repeats at every call.
        for places, tensor in zip(self._places, tensors, strict=True):
            for held, name in places:
                held[name] = tensor
