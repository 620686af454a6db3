"""Reading the analogues at any point."""

import math
from itertools import product

import numpy as np

from optadvisor.forecast.points import Indices, Points
from optadvisor.forecast.prior import HALVINGS, RATE_REACH, RATE_STEP, SHRINKS
from optadvisor.forecast.scale import Array

PIVOT = math.log(1 / 8)  # the length at which the analogues are centred
SHORTEST = -(HALVINGS - 1) * math.log(2)


class Curves:
    """For each point, every analogue's curve of score against rate at that point's other coordinates."""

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
        above = (places - below)[:, 1:]
        self._curves = np.zeros((len(places), *surfaces.shape[4:]))
        for corner in product((0, 1), repeat=3):
            weights = np.where(corner, above, 1 - above).prod(1)
            if weights.any():
                self._curves += weights[:, None, None] * surfaces[*(below + np.array([0, *corner])).T]
        # A probe shorter than any that was swept wants a higher rate still.
        self._rate = points.rate + carry * np.minimum(points.length - SHORTEST, 0)
        self._decay = np.log1p(points.shrink)
        self._from_pivot, self._has_rate = points.length - PIVOT, has_rate

    def lowest(self, analogues: Indices) -> Array:
        """Each point's score at its best rate, in the mean over these analogues."""
        return self._curves.min(2)[:, analogues].mean(1)[self._row]

    def at(self, analogue: Indices, tilt: Array, shift: Array) -> Array:
        """The arguments broadcast with one another, and their first axis is that of the points."""
        column = (-1, *[1] * (shift.ndim - 1))
        rate = self._rate.reshape(column) + tilt[..., 0] * self._from_pivot.reshape(column) - shift
        rate += tilt[..., 1] * self._decay.reshape(column)
        rate = rate * self._has_rate.reshape(column)  # one that finds its own is taken to find a good one
        place = np.clip(rate / RATE_STEP + RATE_REACH, 0, 2 * RATE_REACH - 1e-9)
        below = place.astype(np.intp)
        _, analogues, rates = self._curves.shape
        index = (self._row.reshape(column) * analogues + analogue) * rates + below
        low = self._curves.take(index)
        return low + (place - below) * (self._curves.take(index + 1) - low)
