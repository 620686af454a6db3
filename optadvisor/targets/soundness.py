"""Whether a loss measures progress: what an opponent, a collapse or a constant could do to it."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress

import torch
from torch import Tensor, nn

from optadvisor.targets.trace import Trace, Weights, graph_from

FEWEST_AVERAGED = 16  # outputs; the mean of fewer is no constant
REVERSED = -0.99  # a cosine


class Opposition:
    """Make it after the traced forward pass, and ask it after the backward pass."""

    def __init__(self, trace: Trace, loss: Tensor) -> None:
        graph = graph_from([loss.grad_fn])
        self.is_found = any(product.is_frozen_use and product.node in graph for product in trace.products)
        for node in graph:
            if isinstance(node, torch.autograd.function.BackwardCFunction):
                node.register_hook(self._compare)

    def _compare(self, passed_on: tuple[Tensor | None, ...], received: tuple[Tensor | None, ...]) -> None:
        """A layer that reverses its gradient makes one part of the model raise what another lowers."""
        ours, theirs = passed_on[0], received[0]
        if (
            ours is not None
            and theirs is not None
            and ours.shape == theirs.shape
            and ours.is_floating_point()
        ):
            self.is_found |= bool((ours * theirs).sum() < REVERSED * ours.norm() * theirs.norm())


def sole_heads(model: nn.Module, trace: Trace, loss: Tensor) -> tuple[str, ...]:
    """The names of the last layers' weights, unless the loss can also see past them."""
    heads = [trace.products[place] for place in trace.heads()]
    around = graph_from([loss.grad_fn], stop=[head.node for head in heads])
    keys = {key for head in heads for key in head.weights}
    is_bypassed = any(product.node in around for product in trace.products) or any(
        id(getattr(node, "variable", None)) in trace.tables for node in around
    )
    return (
        () if is_bypassed else tuple(name for name, weight in model.named_parameters() if id(weight) in keys)
    )


class Collapsed(Trace):
    def __init__(self, model: nn.Module, moving: Collection[int]) -> None:
        super().__init__(model)
        self._moving = moving

    def altered(self, output: Tensor, name: str, weights: Weights, product: int | None) -> Tensor:
        is_reached = not weights.isdisjoint(self._moving) or (not weights and name.endswith("_norm"))
        return output * 0 + 1 if is_reached and output.is_floating_point() and output.dim() > 1 else output


def collapsed_loss(models: nn.Module, moving: Collection[int], loss: Callable[[], float]) -> float | None:
    """With one fixed output from every layer that training can move. `moving` holds their weights' ids."""
    with (
        suppress(Exception),
        Collapsed(models, moving),
    ):  # a loss may raise on what it never meets in training
        if math.isfinite(value := loss()):
            return value
    return None


class _Averaged(Trace):
    """First it sums what the heads give. Then it gives the mean of that in their place."""

    def __init__(self, model: nn.Module, heads: Collection[str]) -> None:
        super().__init__(model)
        self._heads = {id(model.get_parameter(name)) for name in heads}
        self.sums: dict[Weights, tuple[Tensor, int]] = {}
        self.is_replacing = False

    def altered(self, output: Tensor, name: str, weights: Weights, product: int | None) -> Tensor:
        if product is None or weights.isdisjoint(self._heads):
            return output
        channels = 1 if name.startswith("conv") else -1
        values = (output if output.dim() > 1 else output[..., None]).movedim(channels, -1)
        total, count = self.sums.get(weights, (output.new_zeros(()), 0))
        if self.is_replacing:
            return (values * 0 + (total / count).to(values)).movedim(-1, channels).reshape(output.shape)
        self.sums[weights] = (
            total + values.detach().flatten(0, -2).float().sum(0),
            count + values[..., 0].numel(),
        )
        return output


def loss_of_mean_output(
    model: nn.Module, heads: Collection[str], loss: Callable[[], float]
) -> tuple[float, float] | None:
    """The loss as it is, and as it would be if the heads always gave their mean."""
    with suppress(Exception), _Averaged(model, heads) as averaged:
        own = loss()
        averaged.is_replacing = True
        if min(count for _, count in averaged.sums.values()) >= FEWEST_AVERAGED:
            constant = loss()
            return (own, constant) if math.isfinite(own + constant) else None
    return None
