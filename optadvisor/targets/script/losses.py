"""The held-out loss of a script that evaluates but prints no score, as one that reports to a tracker does."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class EvaluationLosses(TorchFunctionMode):
    """Averages what torch's loss functions return, over their examples."""

    def __init__(self) -> None:
        super().__init__()
        self._sums: dict[str, list[Any]] = {}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result, name = func(*args, **(kwargs or {})), getattr(func, "__name__", "")
        is_loss = name.endswith("_loss") or "cross_entropy" in name
        if is_loss and args and isinstance(result, torch.Tensor):
            examples = len(args[0]) if args[0].dim() else 1
            is_sum = (kwargs or {}).get("reduction") == "sum"
            total = self._sums.setdefault(name, [0.0, 0])
            total[0] += result.detach().float().mean() * (1 if is_sum else examples)
            total[1] += examples
        return result

    @property
    def mean(self) -> float | None:
        return sum(float(total) / count for total, count in self._sums.values()) if self._sums else None
