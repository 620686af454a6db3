"""Where Rosenbrock runs start, and which settings are searched over which ranges."""

import tomllib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import numpy as np

from optadvisor.catalog.cards import SearchRange
from optadvisor.evidence.blocks import Floats
from optadvisor.record import Record

ProtocolName = Literal["text", "published"]
# The ends of some ranges are no valid settings (a beta of 1), and float32 must still tell them apart.
MARGIN = 1e-5


class Range(SearchRange):
    tuned_as_complement: bool = False  # the authors' slip: tuning uses 1 − r, and the final runs r

    def at(self, places: Floats, tuning: bool) -> Any:
        """The values at these places, from 0 to 1, along the range."""
        places = places.clip(MARGIN, 1 - MARGIN)
        if self.scale == "log":
            values = self.low * (self.high / self.low) ** places
        elif self.scale == "one-minus-log":
            values = 1 - (1 - self.low) * ((1 - self.high) / (1 - self.low)) ** places
        else:
            values = self.low + (self.high - self.low) * places
        values = 1 - values if tuning and self.tuned_as_complement else values
        return values if values.ndim else float(values)


class Space(Record):
    """One optimizer's settings, as a function of a point in the unit cube."""

    settings: dict[str, Range | float | tuple[Range, ...]]
    shape: tuple[int, ...]  # of the parameter that holds x and y

    @property
    def dimensions(self) -> int:
        ranges = (value for value in self.settings.values() if not isinstance(value, float))
        return sum(len(value) if isinstance(value, tuple) else 1 for value in ranges)

    def at(self, points: Floats, tuning: bool) -> dict[str, Any]:
        """The settings at one point, or arrays of them at rows of points."""
        columns: Iterator[Floats] = iter(points.T)

        def values(setting: Range | float | tuple[Range, ...]) -> Any:
            if isinstance(setting, tuple):
                return tuple(map(values, setting))
            return setting.at(next(columns), tuning) if isinstance(setting, Range) else setting

        return {name: values(setting) for name, setting in self.settings.items()}


class Protocol(Record):
    square: tuple[float, float]
    final_starts: int
    fresh_final_starts: bool  # none of them was used in tuning
    fixed: dict[str, float]
    ranges: dict[str, Range]

    def starts(self, count: int, first: int = 0) -> Floats:
        """Rows of (x, y). Start i comes from NumPy's seed i, as in the authors' code."""
        low, high = self.square
        return low + (high - low) * _unit_starts(first, count)

    def highest_loss(self, b: float) -> float:
        """At the corners of the square of starts. A run whose mean loss is higher has diverged."""
        return max((1 - x) ** 2 + b * (y - x**2) ** 2 for x in self.square for y in self.square)

    def space(self, optimizer: str) -> Space:
        table = _table()
        meanings = table["ranges"] | self.ranges | self.fixed

        def resolved(setting: Any) -> Any:
            return (
                tuple(map(resolved, setting)) if isinstance(setting, list) else meanings.get(setting, setting)
            )

        named = {"lr": "rate"} | table["optimizers"].get(optimizer, {})
        settings = {name: resolved(setting) for name, setting in named.items()}
        return Space(settings=settings, shape=table["shapes"].get(optimizer, (2,)))


def protocol(name: ProtocolName) -> Protocol:
    return Protocol(**_table()["protocols"][name])


@cache
def _table() -> dict[str, Any]:
    file = files("optadvisor.knowledge") / "rosenbrock-protocols.toml"
    return tomllib.loads(file.read_text(encoding="utf-8"))


@cache
def _unit_starts(first: int, count: int) -> Floats:
    return np.array([np.random.RandomState(seed).rand(2) for seed in range(first, first + count)])
