"""The scale on which scores are forecast: the logarithm of their distance from the best that they could be."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]

PERFECT = (1, 100)  # where a maximised score usually ends: a share, or a percentage
HEADROOM = 0.02  # of a perfect score. Without it, the last few examples would outweigh all the others


@dataclass(frozen=True)
class Scale:
    """Scores here are lower for better."""

    floor: float

    @classmethod
    def of(cls, scores: Iterable[float], maximized: bool, signed: bool = False) -> Self:
        """`signed` says that the score may fall below zero, although none of these has."""
        finite = sorted({score for score in scores if math.isfinite(score)}) or [1.0]
        best = finite[0]
        if best > 0 and not signed:
            return cls(0.0)
        if best == 0 and not signed and not maximized:
            return cls(-(finite[1] if len(finite) > 1 else 1) / 2)
        for perfect in PERFECT:
            if maximized and -perfect <= best <= finite[-1] <= 0:
                return cls(-perfect * (1 + HEADROOM))
        # No bound is known, so the floor lies as far below the best score as a middling one lies above it.
        return cls(best - (2 * (finite[len(finite) // 2] - best) or abs(best) or 1))

    def warp(self, scores: ArrayLike) -> Array:
        return np.log(np.asarray(scores, dtype=np.float64) - self.floor)

    def unwarp(self, values: ArrayLike) -> Array:
        return np.exp(np.minimum(values, math.log(np.finfo(np.float32).max))) + self.floor
