"""A run's training losses. They are read only now and then, for each reading waits on the device."""

import math
from collections.abc import Iterable
from statistics import fmean

import numpy as np
import torch

from optadvisor.trials.values import Heartbeat

SECONDS_BETWEEN_NOTES = 0.2


class Losses:
    def __init__(self) -> None:
        self._rows: list[list[float]] = []  # one for each step, with a loss for each lane
        self._unread: list[torch.Tensor] = []
        self._noted = 0

    def add(self, losses: torch.Tensor) -> None:
        self._unread.append(losses)

    def read(self) -> "Losses":
        if self._unread:
            self._rows += torch.stack(self._unread).reshape(len(self._unread), -1).tolist()
            self._unread.clear()
        return self

    def curve(self, lane: int = 0) -> list[float]:
        """As far as it has been read."""
        return [row[lane] for row in self._rows]

    def have_diverged(self, in_a_row: int = 4) -> bool:
        """In every lane. Under a loss scaler one overflow is only a skipped step, so it takes several."""
        return bool(self.read()._rows) and not np.isfinite(self._rows[-in_a_row:]).any()

    def heartbeat(self, place: int) -> Heartbeat:
        """Each lane's mean since the last one."""
        recent, self._noted = self.read()._rows[self._noted :], len(self._rows)
        return Heartbeat(place, self._noted, tuple(map(finite_mean, zip(*recent, strict=True))))


def finite_mean(losses: Iterable[float]) -> float:
    return fmean(list(filter(math.isfinite, losses)) or [math.nan])
