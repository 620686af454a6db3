"""Reading the prior's surfaces at any point."""

import math
from itertools import product

import numpy as np

from optadvisor.forecast.points import Indices, Points
from optadvisor.forecast.prior import HALVINGS, RATE_REACH, RATE_STEP, SHRINKS
from optadvisor.forecast.scale import Array

PIVOT = math.log(1 / 8)  # the length at which the analogues are centred
SHORTEST = -(HALVINGS - 1) * math.log(2)


class Curves:
    """For each point, every surface's curve of score against rate at that point's other coordinates."""

    def __init__(
        self, surfaces: Array, points: Points, lines: Indices, carry: float, has_rate: Array
    ) -> None:
        places = np.stack(
            [
                lines,
                np.interp(np.log1p(points.shrink), np.log1p(SHRINKS), range(len(SHRINKS))),
                np.clip(points.length / SHORTEST, 0, 1) * (HALVINGS - 1),
                np.clip(points.data / np.minimum(points.length, -1e-9), 0, 1),
            ],
            axis=1,
        )
        places, self._row = np.unique(places, axis=0, return_inverse=True)
        below = np.minimum(places.astype(np.intp), np.array(surfaces.shape[:4]) - [1, 2, 2, 2])
        above = (places - below)[:, 1:].astype(surfaces.dtype)
        self._curves = np.zeros((len(places), *surfaces.shape[4:]), surfaces.dtype)  # place, rate, surface
        for corner in product((0, 1), repeat=3):
            weights = np.where(corner, above, 1 - above).prod(1)
            if weights.any():
                self._curves += weights[:, None, None] * surfaces[*(below + np.array([0, *corner])).T]
        # A probe shorter than any that was swept wants a higher rate still.
        self._rate = points.rate + carry * np.minimum(points.length - SHORTEST, 0)
        self._has_rate = has_rate

    def _between(self, shifts: Array, least: Array | float = -math.inf) -> tuple[Indices, Array]:
        # One that finds its own rate is taken to find a good one.
        rate = np.maximum(self._rate[:, None] - shifts, least) * self._has_rate[:, None]
        place = np.clip(rate / RATE_STEP + RATE_REACH, 0, 2 * RATE_REACH)
        below = np.minimum(place.astype(np.intp), 2 * RATE_REACH - 1)
        return self._row[:, None] * self._curves.shape[1] + below, place - below

    def each(self, shifts: Array, least: Array | float = -math.inf) -> Array:
        """Point, shift, surface. A rate that is under `least` after its shift is read there."""
        below, share = self._between(shifts, least)
        rows = self._curves.reshape(-1, self._curves.shape[2])
        return rows[below] + share[..., None] * (rows[below + 1] - rows[below])

    def mixed(self, mixes: Array, shifts: Array) -> tuple[Array, Array]:
        """Each mix of the surfaces at a shift of its own (point, mix); and each point's at its best rate."""
        curves = self._curves @ mixes.T.astype(self._curves.dtype)
        below, share = self._between(shifts)
        index = below * len(mixes) + np.arange(len(mixes))
        low = curves.take(index)
        return low + share * (curves.take(index + len(mixes)) - low), curves.min(1).mean(1)[self._row]
