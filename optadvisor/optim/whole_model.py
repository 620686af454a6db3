"""Numbers that belong to the whole model, not to one tensor: one of each for every lane."""

import torch
from torch import Tensor

from optadvisor.optim.arithmetic import Number
from optadvisor.optim.settings import Group, Settings, shaped


class WholeModel:
    """They are kept in the first group, so `state_dict` saves them, and in float32 at least."""

    def __init__(self, groups: list[Group], w: Tensor, h: Settings, **starts: Number) -> None:
        precision = torch.promote_types(w.dtype, torch.float32)
        self._zero = w.new_zeros(w.shape[h.stacks : h.lanes], dtype=precision)
        kept = groups[0].get("whole_model", {})
        self._values = groups[0]["whole_model"] = {
            name: kept[name].to(self._zero) if name in kept else self.setting(start)
            for name, start in starts.items()
        }

    def __getitem__(self, name: str) -> Tensor:
        return self._values[name]

    def __setitem__(self, name: str, value: Tensor) -> None:
        self._values[name].copy_(value)  # a replayed step reads it from the same place

    def zero(self) -> Tensor:
        return self._zero.clone()

    def setting(self, value: Number) -> Tensor:
        # Making a tensor from a float on a GPU would wait for it; adding one does not.
        return self._zero + (value.to(self._zero) if isinstance(value, Tensor) else value)

    @staticmethod
    def against(value: Tensor, w: Tensor, h: Settings) -> Tensor:
        """One of these numbers, shaped to broadcast against a parameter."""
        found: Tensor = shaped(value.to(w.device), w.ndim - h.stacks, w.dtype, w.device)
        return found

    @staticmethod
    def add_(sums: Tensor, part: Tensor, h: Settings) -> None:
        """Add the part of one tensor, or those of a stack, to a sum over the model."""
        sums.add_((part.sum(0, dtype=sums.dtype) if h.stacks else part).to(sums.device).view(sums.shape))
