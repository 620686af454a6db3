"""Starting a loader's workers where they are not forks: on Windows and macOS, and from Python 3.14.

Such a worker imports by name whatever it is sent. That would run the model file again, under no seed, and
cannot be done for a lambda. So the user's code is sent by value, with the globals that it uses.
"""

import copy
import io
import multiprocessing
import pickle
import sys
from collections import ChainMap
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from multiprocessing.context import BaseContext
from multiprocessing.reduction import ForkingPickler
from typing import Any

import cloudpickle

from optadvisor.targets.model_file.definition import model_modules


class Unsendable(Exception):
    """The data holds something, such as an open file, that cannot go to another process."""


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    # Queues, and tensors through shared memory, go as multiprocessing sends them.
    dispatch_table = ChainMap(ForkingPickler._extra_reducers, cloudpickle.Pickler.dispatch_table)  # type: ignore[attr-defined]


class _ByValue:
    """Arrives as the call that it holds."""

    def __init__(self, call: Callable[[], object]) -> None:
        self._call = call

    def __reduce__(self) -> tuple[Any, ...]:
        packed = io.BytesIO()
        with ExitStack() as stack:
            for name in model_modules() - cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(sys.modules[name])
                stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
            try:
                _Pickler(packed).dump(self._call)
            except (pickle.PicklingError, TypeError) as error:
                raise Unsendable from error
        return pickle.loads, (packed.getvalue(),)


def sending_by_value(chosen: BaseContext | None) -> BaseContext:
    """The loader's own way of starting workers, or else the platform's."""
    usual: Any = chosen or multiprocessing.get_context()
    if usual.get_start_method() == "fork":
        return usual
    context = copy.copy(usual)
    context.Process = lambda target, args: usual.Process(target=_ByValue(partial(target, *args)))
    return context
