"""A step watched at the level of kernels: whether it could be replayed, what it changes, and the calls to make."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch._ops import OpOverload
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

# Past this much new memory a step is bound by arithmetic, not by calls, and a replay would only hold on to it.
MOST_BYTES = {"cpu": 32 * 2**20, "cuda": 2 * 2**30}
# These show Python a tensor's numbers without running a kernel.
PEEKS = {"numpy", "tolist", "__array__", "__dlpack__", "data_ptr", "untyped_storage", "storage", "apply_"}
# And these read lengths or places from a tensor in the same way.
PEEKS |= {"_pack_padded_sequence", "_pad_packed_sequence", "ctc_loss", "tensor_split"}
ARITHMETIC = {"add", "sub", "rsub", "mul", "div"}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}

Call = Callable[[], object]


def _leaves(values: Any) -> list[Any]:
    """Of a kernel's arguments or results. torch's pytrees would take most of the time of a recording."""
    if isinstance(values, list | tuple):
        return [leaf for value in values for leaf in _leaves(value)]
    return _leaves(list(values.values())) if isinstance(values, dict) else [values]


def _tensors(values: object) -> list[Tensor]:
    return [leaf for leaf in _leaves(values) if isinstance(leaf, Tensor)]


def _aliases(values: Any) -> Any:
    """The same memory, under shapes that stay as they are now."""
    if isinstance(values, list | tuple):
        return (list if isinstance(values, list) else tuple)(map(_aliases, values))
    if isinstance(values, dict):
        return {name: _aliases(value) for name, value in values.items()}
    return values.detach() if isinstance(values, Tensor) else values


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata


@cache
def _written(operation: OpOverload) -> list[tuple[int, str]]:
    """BatchNorm does not declare that it updates its statistics."""
    return [
        (place, each.name)
        for place, each in enumerate(operation._schema.arguments)
        if (each.alias_info and each.alias_info.is_write) or each.name.startswith("running_")
    ]


def _changed_by(operation: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
    return _tensors([args[at] if at < len(args) else kwargs.get(name) for at, name in _written(operation)])


@cache
def _writing_form(operation: OpOverload) -> tuple[OpOverload, list[str]] | None:
    """The same operation with `out` arguments, and their names."""

    def inputs(form: OpOverload) -> list[tuple[str, str]]:
        return [(each.name, str(each.type)) for each in form._schema.arguments if not each.is_out]

    packet = operation.overloadpacket
    if "loss" in packet.__name__ and "backward" not in packet.__name__:  # they resize `out` as they go
        return None
    for form in (getattr(packet, name) for name in packet.overloads()):
        outputs = [each.name for each in form._schema.arguments if each.is_out]
        if outputs and inputs(form) == inputs(operation):
            return form, outputs
    return None


def _copying(call: Callable[[], Any], results: list[Tensor]) -> None:
    for result, fresh in zip(results, _tensors(call()), strict=True):
        result.copy_(fresh)


def _with_tensor_operands(operation: OpOverload, args: tuple[Any, ...]) -> tuple[OpOverload, tuple[Any, ...]]:
    """Making a tensor of a Python number costs more than the arithmetic, so it is done once."""
    name = operation.overloadpacket.__name__
    if name.rstrip("_") not in ARITHMETIC or len(args) != 2 or not isinstance(args[1], int | float):
        return operation, args
    if args[0].dtype not in (torch.float32, torch.float64) or operation._overloadname.endswith(
        ("mode", "out")
    ):
        return operation, args
    return operation.overloadpacket.Tensor, (args[0], torch.tensor(args[1], dtype=args[0].dtype))


def _call_into(operation: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> Call:
    results = result if isinstance(result, tuple) else (result,)
    writing = _writing_form(operation)
    if writing and all(each is not None for each in results):
        return partial(writing[0]._op, *args, **kwargs, **dict(zip(writing[1], results, strict=True)))
    return partial(_copying, partial(operation._op, *args, **kwargs), _tensors(results))


class Peeking(TorchFunctionMode):
    is_seen = False

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        self.is_seen |= getattr(func, "__name__", "") in PEEKS
        return func(*args, **(kwargs or {}))


class Tape(TorchDispatchMode):
    """On a CPU it keeps every tensor where it is, as a CUDA graph does, so views and Python need not run again."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.can_replay = True
        self.changed: list[Tensor] = []  # those that were there before the step
        self._kind, self._room = device.type, MOST_BYTES[device.type]
        self._made: set[int] = set()
        self._noted: set[object] = set()
        self._calls: list[Call] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would take seconds to import it

    def replay(self) -> None:
        with torch.inference_mode():
            for call in self._calls:
                call()

    def __torch_dispatch__(
        self, operation: OpOverload, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        result = operation(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            is_plain = set(types) <= {Tensor, nn.Parameter}
            self.can_replay = self.can_replay and is_plain and self._is_fixed(operation, args, kwargs, result)
            if self.can_replay:
                self._record(operation, args, kwargs, result)
        return result

    def _is_fixed(self, operation: OpOverload, args: Any, kwargs: dict[str, Any], result: Any) -> bool:
        """Whether neither Python nor a shape can come to depend on this call's numbers."""
        given, name = _tensors((args, kwargs)), operation.overloadpacket.__name__
        tells = given and any(not isinstance(each, Tensor | None) for each in _leaves(result))
        if tells or self._room < 0:
            return False
        if any(each.layout != torch.strided or each.is_nested for each in given + _tensors(result)):
            return False
        if name in INDEXING:
            is_masked = any(each.dtype in (torch.bool, torch.uint8) for each in _tensors(args[1]))
            if is_masked and (name == "index" or self._kind != "cpu"):
                return False
        elif torch.Tag.dynamic_output_shape in operation.tags:
            return False
        if self._kind == "cpu":
            return True
        # A graph holds only the device's work, and follows only its default generator.
        on_host = [each for each in given if each.is_cpu and each.dim()]
        on_host += [each for each in _changed_by(operation, args, kwargs) if each.is_cpu]
        return not on_host and kwargs.get("generator") is None

    def _record(self, operation: OpOverload, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        if torch.Tag.inplace_view in operation.tags:
            return
        is_constant = operation is torch.ops.aten.lift_fresh.default  # what `torch.tensor` has just made
        old = set() if is_constant else set(map(_storage, _tensors((args, kwargs))))
        new = [each for each in _tensors(result) if _storage(each) not in old]
        self._made.update(map(_storage, new))
        self._room -= sum(each.nbytes for each in new)
        changed = _changed_by(operation, args, kwargs)
        for tensor in changed:
            place = _storage(tensor), tensor.storage_offset(), tensor.shape, tensor.stride()
            if place[0] not in self._made and place not in self._noted:
                self._noted.add(place)
                self.changed.append(tensor.detach())
        if self._kind != "cpu" or "empty" in operation.__name__ or not (new or changed):
            return
        args, kwargs, result = _aliases((args, kwargs, result))
        operation, args = _with_tensor_operands(operation, args)
        if operation is torch.ops.aten.rsub.Tensor and len(args) == 2:
            operation, args = torch.ops.aten.sub.Tensor, args[::-1]
        if is_constant:
            self._calls.append(partial(result.copy_, result.clone()))
        elif new:
            self._calls.append(_call_into(operation, args, kwargs, result))
        else:
            self._calls.append(partial(operation._op, *args, **kwargs))
