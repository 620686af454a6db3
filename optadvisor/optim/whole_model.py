"""Numbers that belong to the whole model, not to one tensor: one of each for every lane."""

import torch
from torch import Tensor

from optadvisor.optim.arithmetic import Number
from optadvisor.optim.settings import Group, shaped


class WholeModel:
    """They are kept in the first group, so `state_dict` saves them, and in float32 at least."""

    def __init__(self, groups: list[Group], w: Tensor, lanes: int, **starts: Number) -> None:
        self._zero = w.new_zeros(w.shape[:lanes], dtype=torch.promote_types(w.dtype, torch.float32))
        # A new dict each step, since a loaded or saved `state_dict` may still hold the old one.
        kept = starts | groups[0].get("whole_model", {})
        self._values = {name: self.setting(value) for name, value in kept.items()}
        groups[0]["whole_model"] = self._values

    def __getitem__(self, name: str) -> Tensor:
        return self._values[name]

    def __setitem__(self, name: str, value: Tensor) -> None:
        self._values[name] = value

    def zero(self) -> Tensor:
        return self._zero.clone()

    def setting(self, value: Number) -> Tensor:
        # Making a tensor from a float on a GPU would wait for it; adding one does not.
        return self._zero + (value.to(self._zero) if isinstance(value, Tensor) else value)

    def against(self, name: str, w: Tensor) -> Tensor:
        """The value, shaped to broadcast against a parameter."""
        value: Tensor = shaped(self._values[name].to(w.device), w)
        return value

    @staticmethod
    def add_(sums: Tensor, part: Tensor) -> None:
        """Add one tensor's part to a sum over the model."""
        sums.add_(part.to(sums.device).view(sums.shape))
