"""Mixing a trial's seed into a script that seeds itself.

A fresh seed changes the first weights, the order of the batches and the noise of training. It leaves alone
what the script draws before that, such as made-up data or a split. Seed 0 is the script's own run.
"""

import random
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import nn

from optadvisor.targets.randomness import GENERATOR_TYPES, Randomness
from optadvisor.targets.script.hooks import wrap
from optadvisor.targets.script.lines import users_variables


class Seeds:
    def __init__(self, seed: int, redrawn: tuple[int, int]) -> None:
        self._seed, self._redrawn = seed, range(*redrawn)
        self._drawn: list[weakref.ref[torch.Tensor]] = []
        self._fresh = random.Random(seed)
        self._mixed: set[object] = set()

    def start(self) -> None:
        """A script that sets no seed must still see the same data in every process."""
        torch.manual_seed(0)
        np.random.seed(0)
        random.seed(0)
        vars(np.random.bit_generator)["randbits"] = random.Random(0).getrandbits
        for name in ("uniform_", "normal_"):  # which `torch.nn.init` is built on
            wrap(nn.Parameter, name, self._draw)

    def _draw(self, original: Callable[..., Any], weight: torch.Tensor, *given: Any, **options: Any) -> Any:
        original(weight, *given, **options)  # so that the script's own stream goes on as ever
        if self._seed and len(self._drawn) in self._redrawn and not weight.is_meta:
            generator = torch.Generator(weight.device).manual_seed(self._fresh.getrandbits(63))
            original(weight, *given, **options | {"generator": generator})
        self._drawn.append(weakref.ref(weight))
        return weight

    def draws_of(self, trained: Iterable[torch.Tensor]) -> tuple[int, int]:
        """Which initialisations were the model's, and not those of a network that makes the data."""
        wanted = set(map(id, trained))
        places = [place for place, weight in enumerate(self._drawn) if id(weight()) in wanted]
        return (places[0], places[-1] + 1) if places else (0, 0)

    def begin_training(self) -> None:
        if self._seed:
            torch.manual_seed(self._fresh.getrandbits(31))  # on every device
            self.mix([torch.default_generator, *(value for _, value in users_variables())])

    def mix(self, candidates: Iterable[Any]) -> None:
        """Reseed those that are generators, once each, and the global ones with them."""
        generators = [each for each in candidates if issubclass(type(each), GENERATOR_TYPES)]
        if self._seed and not self._mixed.issuperset(generators):
            self._mixed.update(generators)
            randomness = Randomness(torch.device("cpu"))
            randomness.adopt(generators)
            with randomness.apart(self._fresh.getrandbits(31)):
                reseeded = randomness.state()
            randomness.restore(reseeded)
