"""What can be learned from a script's calls of torch's loss functions."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from optadvisor.targets.soundness import FEWEST_AVERAGED


def _is_loss(name: str) -> bool:
    return name.endswith("_loss") or "cross_entropy" in name


class EvaluationLosses(TorchFunctionMode):
    """The mean loss over an evaluation, for a script that prints none, as one that reports to a tracker."""

    def __init__(self) -> None:
        super().__init__()
        self._sums: dict[str, list[Any]] = {}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result, name = func(*args, **(kwargs or {})), getattr(func, "__name__", "")
        if _is_loss(name) and args and isinstance(result, torch.Tensor):
            examples = len(args[0]) if args[0].dim() else 1
            is_sum = (kwargs or {}).get("reduction") == "sum"
            total = self._sums.setdefault(name, [0.0, 0])
            total[0] += result.detach().float().mean() * (1 if is_sum else examples)
            total[1] += examples
        return result

    @property
    def mean(self) -> float | None:
        return sum(float(total) / count for total, count in self._sums.values()) if self._sums else None


class GainOverConstant(TorchFunctionMode):
    """How much of the training loss the model saves, over always giving its mean output."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: list[tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any], torch.Size]] = []
        self._sums: list[tuple[torch.Tensor, int]] = []
        self._losses: list[torch.Tensor] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if _is_loss(getattr(func, "__name__", "")) and args and getattr(result, "requires_grad", False):
            outputs = args[0].detach().float()
            rows = outputs.movedim(1, -1).flatten(0, -2) if outputs.dim() > 1 else outputs.reshape(-1, 1)
            self._calls.append((func, args[1:], kwargs or {}, outputs.shape))
            self._sums.append((rows.sum(0), len(rows)))
            self._losses.append(result.detach().sum())
        return result

    @torch.no_grad()
    def gain(self, backward_losses: int) -> float | None:
        """None unless each of these backward passes had one such loss, of a known form."""
        count = sum(rows for _, rows in self._sums)
        if len(self._calls) != backward_losses or count < FEWEST_AVERAGED:
            return None
        try:
            mean, constant = torch.stack([total for total, _ in self._sums]).sum(0) / count, 0.0
            for func, rest, options, shape in self._calls:
                outputs = mean.view(-1, *[1] * (len(shape) - 2)).expand(shape)
                constant += float(func(outputs, *rest, **options).sum())
        except (RuntimeError, TypeError, ValueError):  # such as outputs whose size varies
            return None
        return 1 - float(sum(self._losses)) / constant if constant > 0 else None
