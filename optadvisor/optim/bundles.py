"""Parameters that a rule updates in one call, and how they and their states are joined for it."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from optadvisor.optim.arithmetic import as_real
from optadvisor.optim.many import Many
from optadvisor.optim.settings import Settings

State = dict[str, Any]
Update = tuple[Tensor, Tensor, State, Settings]

# Entries of a state that follow from the settings and the step alone, so that a bundle shares them.
SHARED_NUMBERS = ("step", "eta", "mu_product", "lr_max", "weight_sum", "averaged")


class Bundle:
    """One parameter as it is; subclasses join several. `with bundle` gives what a rule's `update` takes.

    Each parameter keeps a state of its own, as torch expects, which shares its memory with the joined one.
    """

    stacks = 0  # the axes that joining puts in front
    grads: Sequence[Tensor]
    settings: Settings

    def __init__(self, params: Sequence[Tensor], states: Sequence[State]) -> None:
        self.params, self.states = params, states
        self._state: State = {}
        self._handed_out: dict[str, Sequence[Any]] = {}
        for name in SHARED_NUMBERS:  # a parameter that has left the bundle may hold the same tensor
            if isinstance(number := states[0].get(name), Tensor):
                own = number.clone()
                for state in states:
                    state[name] = own

    def join(self, tensors: Sequence[Tensor]) -> Any:
        return as_real(tensors[0])

    def split(self, joined: Any) -> Sequence[Tensor]:
        return [joined]

    def write_back(self, joined: Any) -> None:
        """Put the updated weights in the model, if joining copied them."""

    def dissolve(self) -> None:
        """Called when these parameters no longer go together."""

    def __enter__(self) -> Update:
        before, self._state = self._state, {}
        for name, value in self.states[0].items():
            if name in SHARED_NUMBERS or not isinstance(value, Tensor):
                self._state[name] = value
                continue
            parts = [state[name] for state in self.states]
            if name in before and all(map(operator.is_, parts, self._handed_out.get(name, [None]))):
                self._state[name] = before[name]
            else:  # first seen, or replaced from outside, as when a framework moves the state
                self._state[name] = self.join(parts)
                self._hand_out(name, self.split(self._state[name]))
        state, h = self._state.copy(), self.settings
        if h.capturable:
            state["host_step"] = state["step"]
            state["step"] = h.run_step - (h.host_run_step - state["step"])
        self._update = self.join(self.params), self.join(self.grads), state, h
        return self._update

    def __exit__(self, *error: object) -> None:
        w, _, after, h = self._update
        del self._update
        self.write_back(w)
        if isinstance(after["step"], Tensor):
            after["step"] = after["host_step"]
        after.pop("host_step", None)
        for name in self._state.keys() - after.keys():
            self._handed_out.pop(name, None)
            for state in self.states:
                del state[name]
        for name, value in after.items():
            before = self._state.get(name)
            if value is before:
                continue
            if name not in SHARED_NUMBERS:
                self._hand_out(name, self.split(value))
            elif h.capturable and isinstance(before, Tensor):
                before.copy_(value)  # a replay reads it from the same place
            else:
                self._hand_out(name, [value] * len(self.states))
        self._state = after

    def _hand_out(self, name: str, parts: Sequence[Any]) -> None:
        self._handed_out[name] = parts
        for state, part in zip(self.states, parts, strict=True):
            state[name] = part


class ListBundle(Bundle):
    """Tensors of any shapes, for a rule that treats each element alone. Nothing is copied."""

    def join(self, tensors: Sequence[Tensor]) -> Many:
        return Many(list(map(as_real, tensors)) if self.params[0].is_complex() else tensors)

    def split(self, joined: Many) -> Sequence[Tensor]:
        joined.is_temporary = False
        return joined.tensors


class StackBundle(Bundle):
    """Tensors of one shape along a new first axis, which a rule takes for one more axis of lanes."""

    stacks = 1

    def join(self, tensors: Sequence[Tensor]) -> Tensor:
        axes = self.params[0].ndim + self.params[0].is_complex()
        # A norm of a whole tensor has no axes when the tensor was stepped alone.
        return as_real(torch.stack([x.view([1] * axes) if axes and not x.ndim else x for x in tensors]))

    def split(self, joined: Tensor) -> Sequence[Tensor]:
        return joined.unbind()

    def write_back(self, joined: Tensor) -> None:
        whole = torch.view_as_complex(joined) if self.params[0].is_complex() else joined
        torch._foreach_copy_(list(self.params), whole.unbind())

    def dissolve(self) -> None:
        for state in self.states:  # or one view would keep the whole stack alive
            state.update(
                {
                    name: state[name].clone()
                    for name in self._handed_out.keys() & state.keys()
                    if name not in SHARED_NUMBERS
                }
            )


class ShardsBundle(ListBundle):
    """This process's shards of DTensors, for a rule that treats each element alone."""

    params: Sequence[Any]

    def join(self, tensors: Sequence[Any]) -> Many:
        pairs = zip(tensors, self.params, strict=True)
        return Many([x.redistribute(placements=w.placements).to_local() for x, w in pairs])

    def split(self, joined: Many) -> Sequence[Tensor]:
        return [
            type(w).from_local(x, w.device_mesh, w.placements, shape=w.shape, stride=w.stride())
            for x, w in zip(super().split(joined), self.params, strict=True)
        ]


class GatheredBundle(Bundle):
    """One DTensor, made whole on every process while it is updated. State of its shape stays sharded."""

    params: Sequence[Any]

    def join(self, tensors: Sequence[Any]) -> Tensor:
        return tensors[0].full_tensor() if is_sharded(tensors[0]) else tensors[0]

    def split(self, joined: Tensor) -> Sequence[Tensor]:
        w = self.params[0]
        if joined.shape != w.shape:
            return [joined]
        return [type(w).from_local(joined, w.device_mesh).redistribute(placements=w.placements)]

    def write_back(self, joined: Tensor) -> None:
        self.params[0].copy_(self.split(joined)[0])

    def __exit__(self, *error: object) -> None:
        self._state = {name: None if name not in SHARED_NUMBERS else x for name, x in self._state.items()}
        super().__exit__(*error)  # every tensor now counts as new, and so is sharded again
        self._state = {}


def is_sharded(w: Tensor) -> bool:
    return hasattr(w, "placements")  # importing DTensor takes a second
