"""A list of tensors that a rule can treat as one, so that each of its operations is one launch."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor


class Many:
    """Has a tensor's elementwise methods. Their operands are other lists, floats or 0-d tensors.

    Most of torch's `_foreach` kernels would read a 0-d tensor back from the device, or loop over the
    list. Only its sum and product do neither, so the rest are built from those.
    """

    def __init__(self, tensors: Sequence[Tensor], is_temporary: bool = False) -> None:
        self.tensors, self.is_temporary = tensors, is_temporary

    def __getattr__(self, name: str) -> Callable[..., "Many"]:
        if name.startswith("_"):
            raise AttributeError(name)
        return partial(self._apply, name)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, operands: Any, options: Any = None) -> "Many":
        options = dict(options or {})
        out: Many | None = options.pop("out", None)
        result: Many = getattr(operands[0], function.__name__)(*operands[1:], **options)
        if out is None:
            return result
        if not out.is_temporary:
            return out.copy_(result)
        out.tensors = result.tensors
        return out

    def __add__(self, other: Any) -> "Many":
        return self.add(other)

    def __sub__(self, other: Any) -> "Many":
        return self.sub(other)

    def __mul__(self, other: Any) -> "Many":
        return self.mul(other)

    def zeros_like(self) -> "Many":
        return self.neg().zero_()

    def clamp(self, min: Any = None, max: Any = None) -> "Many":
        return self.mul(1).clamp_(min, max)

    def clamp_(self, min: Any = None, max: Any = None) -> "Many":
        for name, bound in (("clamp_min_", min), ("clamp_max_", max)):
            if bound is not None:
                self._apply(name, self.zeros_like().add_(bound) if isinstance(bound, Tensor) else bound)
        return self

    def _apply(self, name: str, *operands: Any, **options: Any) -> "Many":
        in_place = name.endswith("_")
        if operands and isinstance(number := operands[-1], Tensor):
            add = self.add_ if in_place else self.add
            if name.startswith("addcmul"):
                return add(operands[0] * number, alpha=options.get("value", 1))
            if name.startswith("lerp"):
                return add((operands[0] - self).mul_(number))
            if name.startswith("add"):
                options.setdefault("alpha", 1)  # without it, torch reads the tensor as a float
            # The batched kernel wants the list's own type, but a half type would round the number.
            operands = (number.to(torch.promote_types(self.tensors[0].dtype, torch.float32)),)
        lists = (operand.tensors if isinstance(operand, Many) else operand for operand in operands)
        result = getattr(torch, f"_foreach_{name}")(self.tensors, *lists, **options)
        return self if in_place else Many(result, is_temporary=True)
