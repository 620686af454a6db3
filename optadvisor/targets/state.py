"""All the state that the user's functions can reach: seeing whether it has changed, and putting it back.

It is put back in place, never copied, so lambdas, hooks and closures keep pointing at the right objects.
"""

import argparse
import functools
import gc
import io
import operator
import sys
from collections import UserDict, UserList, deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, Protocol

import numpy as np
import torch
from torch import nn

from optadvisor.files import is_users
from optadvisor.targets.batches import SCALARS, digest
from optadvisor.targets.randomness import GENERATOR_TYPES

LONGEST_WALKED = 2_000  # items; a longer container is data, and only its own slots are kept
MOST_OBJECTS = 200_000
SPARE_BYTES = 32 * 2**20  # for copies of tensors that no optimizer trains, beyond room for an averaged model
SAMPLED_ELEMENTS = 4_096
HOLDERS = (SimpleNamespace, argparse.Namespace, UserDict, UserList)  # of the standard library's classes
ABSENT = object()


class _Saved(Protocol):
    owner: object

    def has_changed(self) -> bool: ...

    def restore(self) -> bool:
        """False where it has changed and no copy was kept."""


class _Container:
    def __init__(self, container: Any, owner: object) -> None:
        self.owner, self._container, self._kind = owner, container, type(owner)
        self._saved = self._contents()

    def _contents(self) -> list[Any]:
        held = self._container
        return [*held, *held.values()] if isinstance(held, dict) else list(held)

    def has_changed(self) -> bool:
        now = self._contents()
        return len(now) != len(self._saved) or not all(map(operator.is_, now, self._saved))

    def restore(self) -> bool:
        if type(self.owner) is not self._kind:  # a lazy layer changes its class
            self.owner.__class__ = self._kind
        if self.has_changed():
            held, half = self._container, len(self._saved) // 2
            held.clear()
            if isinstance(held, dict):
                for key, value in zip(self._saved[:half], self._saved[half:], strict=True):
                    held[key] = value
            else:
                (held.update if isinstance(held, set) else held.extend)(self._saved)
        return True


class _Name:
    """A global, a closure's variable, a class's attribute or a slot."""

    def __init__(self, owner: Any, name: str) -> None:
        self.owner, self._name = owner, name
        self.value = self._now()

    def _now(self) -> Any:
        if isinstance(self.owner, dict | type):
            return (self.owner if isinstance(self.owner, dict) else vars(self.owner)).get(self._name, ABSENT)
        with suppress(AttributeError, ValueError):
            return getattr(self.owner, self._name)
        return ABSENT

    def has_changed(self) -> bool:
        return self._now() is not self.value

    def restore(self) -> bool:
        if self.has_changed():
            put, remove = (
                (operator.setitem, operator.delitem) if isinstance(self.owner, dict) else (setattr, delattr)
            )
            remove(self.owner, self._name) if self.value is ABSENT else put(
                self.owner, self._name, self.value
            )
        return True


class _Values:
    """A tensor's or an array's numbers. Without a copy, a sample of them shows a change."""

    def __init__(self, owner: Any, is_copied: bool) -> None:
        self.owner, self._kind = owner, type(owner)
        self._is_tensor = isinstance(owner, torch.Tensor)
        self._data = owner.data if self._is_tensor else owner
        self._gradient = (owner.grad, owner.requires_grad) if self._is_tensor and owner.is_leaf else None
        self._copy = None
        if is_copied:  # never on a GPU, where the user's own run has no such copy
            self._copy = self._data.to("cpu", copy=True) if self._is_tensor else owner.copy()
        self._mark = self._marked(self._data)

    def _marked(self, data: Any) -> str:
        if self._is_tensor and (data.layout != torch.strided or data.is_meta):
            return ""
        if self._copy is not None:
            return digest(data)
        stride = max(1, round((_bytes(data) / data.itemsize / SAMPLED_ELEMENTS) ** (1 / max(data.ndim, 1))))
        return digest(data[(slice(None, None, stride),) * data.ndim]) + str(
            getattr(self.owner, "_version", "")
        )

    def has_changed(self) -> bool:
        return self._marked(self.owner.data if self._is_tensor else self.owner) != self._mark

    def restore(self) -> bool:
        if self._is_tensor:
            self.owner.data, self.owner.__class__ = self._data, self._kind
        if self._gradient:
            self.owner.grad, self.owner.requires_grad = self._gradient
        if self._copy is None:
            return not self.has_changed()
        if self._is_tensor and self.owner.requires_grad:  # it has been trained, so comparing would be wasted
            self._data.copy_(self._copy)
        elif self.has_changed():
            self._data[...] = self._copy.to(self._data.device) if self._is_tensor else self._copy
        return True


def _bytes(values: Any) -> int:
    return values.data.numel() * values.element_size() if isinstance(values, torch.Tensor) else values.nbytes


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _is_of_users(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return kind.__module__ == "__main__" or module is None or is_users(getattr(module, "__file__", None))


class Snapshot:
    """Whatever `known` already hold is left to them. Without `values`, tensors count only as objects."""

    def __init__(self, roots: Iterable[object], *known: "Snapshot", values: bool = True) -> None:
        self._saved: list[_Saved] = []
        self._seen: dict[object, object] = {}
        self._numbers: list[Any] = []
        self.generators: list[object] = []
        self.modules: list[nn.Module] = []
        self.iterators: list[object] = []  # which cannot be wound back
        waiting = deque(roots)
        while waiting and len(self._seen) < MOST_OBJECTS:
            item = waiting.popleft()
            if isinstance(item, SCALARS) or id(item) in self._seen:
                continue
            self._seen[id(item)] = item
            if isinstance(item, nn.Module):
                self.modules.append(item)
            if not any(id(item) in other._seen for other in known):
                waiting += self._save(item)
        if values:
            self._save_values()

    def has_changed(self, but: Collection[int] = ()) -> bool:
        """`but` holds the ids of objects that are meant to change."""
        return any(saved.has_changed() for saved in self._saved if id(saved.owner) not in but)

    def has_moved(self, module: nn.Module) -> bool:
        """Whether any of a module's own parameters has changed."""
        own = set(map(id, module.parameters(recurse=False)))
        return any(saved.has_changed() for saved in self._saved if id(saved.owner) in own)

    def restore(self) -> bool:
        """Whether all of it could be put back."""
        return all([saved.restore() for saved in self._saved])  # noqa: C419 - none may be skipped

    def _save(self, item: Any) -> list[Any]:
        """Keep what can change in this object, and return what it refers to."""
        if isinstance(item, torch.Tensor | np.ndarray):
            self._numbers.append(item)
        elif isinstance(item, GENERATOR_TYPES):
            self.generators.append(item)
        elif isinstance(item, FunctionType):
            return self._save_function(item)
        elif isinstance(item, CellType):
            return self._save_names(item, ["cell_contents"])
        elif isinstance(item, type):
            names = [name for name in vars(item) if name not in ("__dict__", "__weakref__", "_abc_impl")]
            return [*self._save_names(item, names), *item.__bases__] if _is_of_users(item) else []
        elif isinstance(item, ModuleType):
            names = [name for name in vars(item) if not name.startswith("__")]
            return self._save_names(vars(item), names) if is_users(vars(item).get("__file__")) else []
        elif isinstance(item, MethodType | functools.partial | property | staticmethod | classmethod):
            return gc.get_referents(item)
        elif isinstance(item, functools._lru_cache_wrapper):
            # What it has cached would be lost if the cache itself were put back.
            return [
                item.__wrapped__,
                *(value for value in gc.get_referents(item) if isinstance(value, nn.Module)),
            ]
        else:
            return self._save_object(item)
        return []

    def _save_function(self, function: FunctionType) -> list[Any]:
        if function.__code__.co_filename != "<string>" and not is_users(function.__code__.co_filename):
            return list(function.__closure__ or ())  # a library's decorator holds the user's function there
        found = self._save_names(function.__globals__, _names_in(function.__code__))
        return [
            *found,
            *(function.__closure__ or ()),
            function.__defaults__,
            function.__kwdefaults__,
            vars(function),
        ]

    def _save_names(self, owner: object, names: Iterable[str]) -> list[Any]:
        saved = [_Name(owner, name) for name in dict.fromkeys(names)]
        self._saved += saved
        return [name.value for name in saved]

    def _save_object(self, item: Any) -> list[Any]:
        kind, found = type(item), []
        if isinstance(item, dict | list | set | deque):
            self._saved.append(_Container(item, item))
        if isinstance(item, dict | list | set | deque | tuple) and len(item) <= LONGEST_WALKED:
            found += list(item.values() if isinstance(item, dict) else item)
        is_standard = kind.__module__.partition(".")[0] in sys.stdlib_module_names and not _is_of_users(kind)
        if is_standard and isinstance(item, Iterator) and not isinstance(item, io.IOBase):
            self.iterators.append(item)
        if is_standard and not isinstance(item, HOLDERS):
            return found
        if type(attributes := getattr(item, "__dict__", None)) is dict:
            self._saved.append(_Container(attributes, item))
            found += attributes.values()
        slots = vars(kind).get("__slots__", ()) if _is_of_users(kind) else ()
        return [*found, kind, *self._save_names(item, [slots] if isinstance(slots, str) else slots)]

    def _save_values(self) -> None:
        """Frozen weights and data are too large to copy, and seldom change."""
        numbers = [each for each in self._numbers if not isinstance(each, np.ndarray) or each.dtype != object]
        trainable = {id(each) for each in numbers if getattr(each, "requires_grad", False)}
        room = SPARE_BYTES + sum(_bytes(each) for each in numbers if id(each) in trainable)
        frozen = sum(
            _bytes(each) for each in numbers if isinstance(each, nn.Parameter) and id(each) not in trainable
        )
        has_room_for_frozen = frozen <= room
        for each in sorted(numbers, key=lambda each: (not isinstance(each, nn.Parameter), _bytes(each))):
            is_spare = id(each) not in trainable and _bytes(each) <= room
            is_spare = is_spare and (has_room_for_frozen or not isinstance(each, nn.Parameter))
            room -= _bytes(each) * is_spare
            self._saved.append(_Values(each, is_spare or id(each) in trainable))
