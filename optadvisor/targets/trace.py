"""One forward pass, watched: which weights each call used, and how much work it was."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.autograd.graph import Node
from torch.overrides import TorchFunctionMode

Weights = frozenset[int]  # by `id`


@dataclass(frozen=True)
class Product:
    """A call that applied weight matrices to data."""

    weights: Weights
    name: str
    node: Node | None
    is_frozen_use: bool  # of weights that are being trained, as a generator's loss uses its critic


def graph_from(nodes: Iterable[Node | None], stop: Iterable[Node | None] = ()) -> set[Node]:
    """All that the backward pass reaches from these nodes, themselves included, without passing `stop`."""
    seen, waiting, barred = set(), list(nodes), {None, *stop}
    while waiting:
        if (node := waiting.pop()) is not None and node not in barred and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return seen


def _tensors(args: Iterable[Any]) -> Iterator[Tensor]:
    for arg in args:
        if isinstance(arg, Tensor):
            yield arg
        elif isinstance(arg, list | tuple):
            yield from _tensors(arg)


class Trace(TorchFunctionMode):
    """Watches torch calls, not modules, so it also sees linear layers that are not `nn.Linear`.

    A subclass may replace what a call gives, in `altered`.
    """

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self._parameters = {id(weight): weight for weight in model.parameters()}
        # Each weight, and each tensor made of weights alone, such as a transpose. Holding them keeps ids apart.
        self._made_of: dict[int, tuple[Weights, Tensor]] = {
            key: (frozenset([key]), weight) for key, weight in self._parameters.items()
        }
        self._trainable = {key for key, weight in self._parameters.items() if weight.requires_grad}
        self.products: list[Product] = []
        self.tables: set[int] = set()
        self.sliced: set[int] = set()
        self.calls: list[str] = []
        self.elements = 0
        self.operations = 0.0

    def altered(self, output: Tensor, name: str, weights: Weights, product: int | None) -> Tensor:
        """`product` is the call's place in `products`, if it is one."""
        return output

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        output = result[0] if isinstance(result, tuple) and result else result
        if not isinstance(output, Tensor):
            return result
        name = getattr(func, "__name__", "")
        self.calls.append(name)
        self.elements += output.numel()
        given = list(_tensors([args, list((kwargs or {}).values())]))
        used = [self._made_of[id(tensor)] for tensor in given if id(tensor) in self._made_of]
        weights = frozenset().union(*(its for its, _ in used))
        is_picking = (
            name == "__getitem__"
            and given[0].dim() > 2
            and len(given[0]) > 1
            and id(given[0]) in self._made_of
        )
        if used and (len(used) == len(given) or is_picking):
            if is_picking or name == "unbind":
                self.sliced |= weights
            if output.dim():  # a single number, such as a penalty, stands for no weight
                self._made_of |= {id(part): (weights, part) for part in _tensors([result])}
            return result
        place = self._note_use(name, [use for use in used if use[1].dim() > 1], output)
        changed = self.altered(output, name, weights, place)
        return changed if output is result else result

    def _note_use(self, name: str, uses: list[tuple[Weights, Tensor]], output: Tensor) -> int | None:
        matrices = frozenset(key for its, _ in uses for key in its if self._parameters[key].dim() > 1)
        if not matrices:
            return None
        if name.startswith("embedding") or name in ("__getitem__", "index_select", "add"):
            self.tables |= matrices
            return None
        channels = output.shape[1 if name.startswith("conv") else -1] if output.dim() > 1 else 1
        self.operations += sum(6 * tensor.numel() * output.numel() / max(channels, 1) for _, tensor in uses)
        is_frozen = not any(tensor.requires_grad for _, tensor in uses) and not matrices.isdisjoint(
            self._trainable
        )
        self.products.append(Product(matrices, name, output.grad_fn, is_frozen))
        return len(self.products) - 1

    def forget_tensors(self) -> None:
        """Keep the counts alone, so that the model can be freed."""
        self._parameters, self._made_of, self.products = {}, {}, []

    def heads(self) -> list[int]:
        """The places of the products that feed no later one."""
        nodes = [product.node for product in self.products if product.node]
        feeding = graph_from(earlier for node in nodes for earlier, _ in node.next_functions)
        return [
            at for at, product in enumerate(self.products) if product.node and product.node not in feeding
        ]
