"""Wrapping functions of libraries that may be imported already, later or never."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import wrapt


@dataclass(frozen=True)
class Patch:
    module: str
    name: str  # of a function, or `Class.method`
    wrapper: Callable[..., Any]  # called with the original, then with the call's arguments


class _Wrapped(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    def __reduce_ex__(self, protocol: object) -> str:
        return self.__qualname__

    def __deepcopy__(self, memo: object) -> "_Wrapped":
        return self


def apply(patches: Iterable[Patch]) -> None:
    present, awaited = [], dict[str, list[Patch]]()
    for patch in patches:
        if patch.module in sys.modules:
            present.append(patch)
        else:
            awaited.setdefault(patch.module, []).append(patch)
    _wrap(present)
    for module, group in awaited.items():
        wrapt.register_post_import_hook(partial(_wrap, group), module)


def argument(arguments: Any, options: dict[str, Any], position: int, name: str, default: Any = None) -> Any:
    return arguments[position] if position < len(arguments) else options.get(name, default)


def _wrap(patches: list[Patch], _: object = None) -> None:
    replaced = {}
    for patch in patches:
        try:
            owner, name, original = wrapt.resolve_path(sys.modules[patch.module], patch.name)
            setattr(owner, name, wrapped := _Wrapped(original, partial(_call, patch.wrapper)))
        except (AttributeError, TypeError):  # not in this version or on this system, or of a sealed class
            continue
        replaced[id(original)] = wrapped
    for module in list(sys.modules.values()):  # `from library import function` has kept the original
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")  # without waking a lazy module
            names.update(
                {name: replaced[id(value)] for name, value in names.items() if id(value) in replaced}
            )


def _call(wrapper: Callable[..., Any], original: Any, _: object, arguments: Any, options: Any) -> Any:
    return wrapper(original, *arguments, **options)
