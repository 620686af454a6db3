"""The covariance of what an analogue leaves unexplained: a Gaussian process, in the analogue's unit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from optadvisor.forecast.points import Indices, Points
from optadvisor.forecast.prior import Spread
from optadvisor.forecast.scale import Array

SAME_SETTING = 0.15  # in logs: well above what rounding to two digits moves a rate or a decay by
ANY_LEVEL = 400  # a variance: the level of the scores is learned from the probes alone


@dataclass(frozen=True)
class Sites:
    """Points, with what the kernel must know of them."""

    points: Points
    line: Indices
    strangeness: Array  # how much its arm differs from its line, where two lines differ by 1
    rate: Array  # from where its arm's best is thought to be
    trailing: Array  # how far it is behind the best at its length
    progress: Array  # of the best at its length, from the untrained model; NaN for that model itself
    epochs: Array  # the log of how often its probe sees each example, from once on

    @property
    def _columns(self) -> tuple[Any, ...]:
        return self.line, self.strangeness, self.rate, self.trailing, self.progress, self.epochs

    def take(self, indices: Indices) -> "Sites":
        return Sites(self.points.take(indices), *(column[indices] for column in self._columns))

    def __add__(self, other: "Sites") -> "Sites":
        return Sites(self.points + other.points, *map(np.append, self._columns, other._columns))


def covariance(spread: Spread, one: Sites, other: Sites | None = None) -> Array:
    """Between each site of `one` and each of `other`. With no `other`, each site's own variance."""

    def pair(name: str, owner: str = "points") -> tuple[Array, Array]:
        first, second = (getattr(getattr(sites, owner, sites), name) for sites in (one, other or one))
        return (first, second) if other is None else (first[..., :, None], second[..., None, :])

    (length, length2), (data, data2), (seed, seed2) = pair("length"), pair("data"), pair("seed")
    (rate, rate2), progress = pair("rate", ""), pair("progress", "")
    size, size2 = (np.nan_to_num((p / spread.full_progress).clip(spread.least_share, 1)) for p in progress)
    decay, decay2 = map(np.log1p, pair("shrink"))
    length_gap, data_gap, decay_gap = abs(length - length2), abs(data - data2), abs(decay - decay2)
    # The valley of good settings runs aslant: to higher rates in shorter runs, and under stronger decays.
    rate_gap = abs(rate - rate2 + spread.carry * (length - length2) - spread.slant * (decay - decay2))

    same_line, same_arm = np.equal(*pair("line", "")), np.equal(*pair("arm"))
    same_variant = same_arm & np.equal(*pair("variant"))
    kinship = same_line + same_arm * np.multiply(*pair("strangeness", ""))
    same_fidelity = length_gap + data_gap == 0
    same_point = (same_variant & same_fidelity) * np.exp(-(rate_gap**2 + decay_gap**2) / SAME_SETTING**2)
    twin, twin2 = pair("is_twin")
    # What makes a setting trail is its own, but the baseline's probes share theirs.
    alike = twin * twin2 * np.exp(-length_gap / spread.length_reach) + (1 - twin) * (1 - twin2) * same_point

    def smooth(*gaps: Array) -> Array:
        apart = np.sqrt(sum(map(np.square, gaps)))
        return (1 + apart) * np.exp(-apart)

    epochs_gap = np.subtract(*pair("epochs", "")) / spread.epochs_reach
    level = smooth(length_gap / spread.level_reach, epochs_gap)
    shape = smooth(
        rate_gap / spread.rate_reach,
        decay_gap / spread.decay_reach,
        length_gap / spread.length_reach,
        epochs_gap,
    )
    varying = (
        level
        * (spread.optimizer**2 * kinship + spread.decay**2 * decay * decay2 + spread.noise**2 * same_variant)
        + shape * (spread.shape**2 + spread.optimizer_shape**2 * kinship)
        + spread.point**2 * same_point
        + spread.noise**2 * (seed == seed2) * (1.0 * same_fidelity + same_point)
    )
    return (
        ANY_LEVEL
        + spread.pace**2 * length * length2
        + spread.length**2 * np.minimum(abs(length), abs(length2))
        + size * size2 * (spread.data**2 * data * data2 + varying)
        + alike * spread.far_point**2 * np.multiply(*pair("trailing", ""))
        + (size + size2 == 0) * spread.untrained**2
    )
