"""What a traced forward pass shows: each parameter's role, and how much work a step is."""

from collections.abc import Callable
from math import prod
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from optadvisor.errors import InputError
from optadvisor.targets.faults import blame
from optadvisor.targets.model_file.definition import Definition
from optadvisor.targets.profile import ROLES, Group, Role, Work

# What a call and an element written cost, forward and backward, in a CPU's floating-point operations.
CALL_COST = 800_000
ELEMENT_COST = 60


class Trace(TorchFunctionMode):
    """Watches torch calls, not modules, so it also sees linear layers that are not `nn.Linear`."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self._matrices = {id(weight) for weight in model.parameters() if weight.dim() > 1}
        self.order: list[int] = []
        self.tables: set[int] = set()
        self.calls: list[str] = []
        self.elements = 0
        self.products = 0.0

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        output = result[0] if isinstance(result, tuple) and result else result
        if not isinstance(output, torch.Tensor):
            return result
        name = getattr(func, "__name__", "")
        self.calls.append(name)
        self.elements += output.numel()
        given = [*args, *(kwargs or {}).values()]
        for value in (item for arg in given for item in (arg if isinstance(arg, list) else [arg])):
            if id(value) not in self._matrices:
                continue
            if name.startswith("embedding") or name in ("__getitem__", "add"):
                self.tables.add(id(value))
            else:
                self.order.append(id(value))
                channels = output.shape[1 if name.startswith("conv") else -1] if output.dim() > 1 else 1
                self.products += 6 * value.numel() * output.numel() / max(channels, 1)
        return result


def _roles(model: nn.Module, trace: Trace) -> dict[str, Role]:
    head = trace.order[-1:]
    tables = trace.tables | {
        id(module.weight) for module in model.modules() if isinstance(module, nn.Embedding | nn.EmbeddingBag)
    }
    roles: dict[str, Role] = {}
    for name, parameter in model.named_parameters():
        if not parameter.requires_grad:
            continue
        if sum(size > 1 for size in parameter.shape) < 2 and id(parameter) not in head:
            roles[name] = "vector"
        elif id(parameter) in tables or id(parameter) in head or len(parameter) == 1:
            roles[name] = "edge"
        else:
            roles[name] = "hidden"
    return roles


def _lr_scales(definition: Definition, model: nn.Module) -> dict[int, float]:
    if definition.param_groups is None:
        return {}
    known = {id(parameter) for parameter in model.parameters()}
    scales: dict[int, float] = {}
    with blame("param_groups"):
        for group in definition.param_groups(model):
            if (
                not isinstance(group, dict)
                or "params" not in group
                or set(group) - {"params", "lr_scale", "name"}
            ):
                raise InputError(
                    "param_groups must return dicts of `params` and `lr_scale`, and no other keys."
                )
            scale = float(group.get("lr_scale", 1))
            if not 0 < scale < float("inf"):
                raise InputError(f"param_groups gave lr_scale {scale}. It must be above 0; freeze the rest.")
            members = [group["params"]] if isinstance(group["params"], torch.Tensor) else group["params"]
            for parameter in members:
                if id(parameter) not in known or id(parameter) in scales:
                    raise InputError("param_groups must list parameters of the model it is given, each once.")
                scales[id(parameter)] = scale
    return scales


def parameter_groups(definition: Definition, model: nn.Module, trace: Trace) -> tuple[Group, ...]:
    parameters = dict(model.named_parameters())
    scales = _lr_scales(definition, model)
    members: dict[tuple[Role, float], list[str]] = {}
    for name, role in _roles(model, trace).items():
        members.setdefault((role, scales.get(id(parameters[name]), 1.0)), []).append(name)
    ordered = sorted(members.items(), key=lambda item: (-item[0][1], list(ROLES).index(item[0][0])))
    return tuple(
        Group(role=role, lr_scale=scale, names=tuple(names), size=sum(parameters[n].numel() for n in names))
        for (role, scale), names in ordered
    )


def count_work(model: nn.Module, groups: tuple[Group, ...], trace: Trace, accumulate: int) -> Work:
    shapes = [model.get_parameter(name).shape for g in groups if g.role == "hidden" for name in g.names]
    one_batch = trace.products + CALL_COST * len(trace.calls) + ELEMENT_COST * trace.elements
    return Work(
        model=one_batch * accumulate,
        matrices=sum(2 * prod(shape) * min(shape[0], prod(shape[1:])) for shape in shapes),
    )
