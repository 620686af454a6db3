"""Every source of randomness that a model file can draw on, seeded and kept apart."""

import copy
import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

GENERATOR_TYPES = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


def _restore(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif hasattr(generator, "setstate"):
        generator.setstate(state)
    else:
        generator.set_state(state)


def _seed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif isinstance(generator, torch.Generator):
        generator.manual_seed(seed)
    else:
        generator.seed(seed)


class Randomness:
    """The global generators, and any of the user's own, whose state would otherwise outlive a trial."""

    def __init__(self, device: torch.device) -> None:
        self._generators: list[Any] = [torch.default_generator, np.random, random]
        if device.type == "cuda":
            torch.cuda.init()
            self._generators.append(torch.cuda.default_generators[device.index or 0])
        elif device.type == "mps":
            self._generators.append(torch.mps._get_default_mps_generator())

    def adopt(self, candidates: Iterable[object]) -> None:
        for candidate in candidates:
            if isinstance(candidate, GENERATOR_TYPES) and candidate not in self._generators:
                self._generators.append(candidate)

    def extended(self, candidates: Iterable[object]) -> "Randomness":
        wider = copy.copy(self)
        wider._generators = self._generators[:]
        wider.adopt(candidates)
        return wider

    def state(self) -> list[Any]:
        return [_state(generator) for generator in self._generators]

    def state_beside(self, device: torch.device) -> list[Any]:
        """Of the generators that this device's kernels do not draw on."""
        others = (
            each
            for each in self._generators
            if not isinstance(each, torch.Generator) or each.device.type != device.type
        )
        return [_state(generator) for generator in others]

    def restore(self, state: list[Any]) -> None:
        for generator, saved in zip(self._generators, state, strict=False):
            _restore(generator, saved)

    @contextmanager
    def apart(self, start: int | list[Any]) -> Iterator[None]:
        """Run from a seed or a saved state, then put everything back as it was."""
        before = self.state()
        if isinstance(start, int):
            for offset, generator in enumerate(self._generators):
                _seed(generator, (start + 7919 * offset) % 2**32)
        else:
            self.restore(start)
        try:
            yield
        finally:
            self.restore(before)
