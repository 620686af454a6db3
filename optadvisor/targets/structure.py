"""What a traced forward pass shows: each parameter's role, and how much work a step is."""

from collections.abc import Mapping
from math import prod

from torch import nn

from optadvisor.catalog.cards import card
from optadvisor.targets.profile import ROLES, Group, Role, Work
from optadvisor.targets.trace import Trace

# What a call and an element written cost, forward and backward, in a CPU's floating-point operations.
CALL_COST = 800_000
ELEMENT_COST = 60
BYTES_KEPT_AN_ELEMENT = 3  # most of what calls write, in float32, is kept for the backward pass


def parameter_groups(
    model: nn.Module, trace: Trace, scales: Mapping[int, float] | None = None
) -> tuple[Group, ...]:
    """`scales` holds, by `id`, the parameters to train and their rates. By default, all that can be, alike."""
    heads = {key for place in trace.heads() for key in trace.products[place].weights}
    kernels = {
        key for product in trace.products if product.name.startswith("conv") for key in product.weights
    }
    embeddings = (module for module in model.modules() if isinstance(module, nn.Embedding | nn.EmbeddingBag))
    edges = heads | trace.tables | {id(module.weight) for module in embeddings}
    kernels |= {
        id(module.weight) for module in model.modules() if isinstance(module, nn.modules.conv._ConvNd)
    }

    members: dict[tuple[float, Role, bool], dict[str, int]] = {}
    for name, weight in model.named_parameters():
        key = id(weight)
        if not weight.requires_grad or (scales is not None and key not in scales):
            continue
        role: Role = "edge" if key in edges or weight.is_complex() or weight.shape[:1] == (1,) else "hidden"
        if sum(size > 1 for size in weight.shape) < 2 and key not in heads:
            role = "vector"
        is_stack = role == "hidden" and weight.dim() == 3 and key not in kernels
        is_stack = is_stack and (key in trace.sliced or len(weight) <= min(weight.shape[1:]))
        members.setdefault((scales[key] if scales else 1.0, role, is_stack), {})[name] = weight.numel()
    ordered = sorted(members, key=lambda kind: (-kind[0], list(ROLES).index(kind[1]), kind[2]))
    return tuple(
        Group(
            lr_scale=kind[0],
            role=kind[1],
            stacked=kind[2],
            names=tuple(members[kind]),
            size=sum(members[kind].values()),
        )
        for kind in ordered
    )


def untrained_names(model: nn.Module, groups: tuple[Group, ...]) -> tuple[str, ...]:
    trained = {name for group in groups for name in group.names}
    return tuple(
        name for name, weight in model.named_parameters() if weight.requires_grad and name not in trained
    )


def count_work(model: nn.Module, groups: tuple[Group, ...], trace: Trace, accumulate: int) -> Work:
    matrices = 0
    for group in groups:
        for name in group.names if group.role == "hidden" else ():
            shape = model.get_parameter(name).shape
            rows, *rest = shape[1:] if group.stacked else shape
            matrices += 2 * prod(shape) * min(rows, prod(rest))
    shapes = [model.get_parameter(name).shape for g in groups if g.role != "vector" for name in g.names]
    longest = card("soap").probe.settings["max_precondition_dim"]
    rotations = sum(prod(shape) * side + side**3 / 5 for shape in shapes for side in shape if side <= longest)
    one_batch = trace.operations + CALL_COST * len(trace.calls) + ELEMENT_COST * trace.elements
    return Work(
        model=one_batch * accumulate,
        matrices=matrices,
        rotations=rotations,
        weight_bytes=sum(
            each.numel() * each.element_size() for each in (*model.parameters(), *model.buffers())
        ),
        activation_bytes=BYTES_KEPT_AN_ELEMENT * trace.elements,
    )
