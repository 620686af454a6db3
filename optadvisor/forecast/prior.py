"""What the forecast knows before any probe. `python -m benchmarks.yardstick.priors` fits all of it.

The prior is a set of *analogues*: whole sweeps of other workloads, each centred on its good rates and measured
in a unit of its own. They are stored as mixes of a few dozen surfaces: their mean and the chief ways in which they
differ. A new workload is taken to be another such mix, moved along the rate axis and rescaled.
"""

import math
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from optadvisor.forecast.scale import Array
from optadvisor.record import Record
from optadvisor.targets.profile import Profile

# The axes of an analogue.
CONSTANT_RATE = "adamw at a constant rate"
LINES = ("adamw", "muon", "soap", "schedule-free-adamw", "nag", "lamb", CONSTANT_RATE)
SELDOM_SWEPT = ("nag", "lamb")  # they won no sweep, so most analogues borrow their lines
DECAYED = ("adamw", "muon", "soap", CONSTANT_RATE)  # the others were swept at a weak decay only
SHRINKS = (0, 4, 24)  # lr × decay × steps, beyond the weak decay
HALVINGS = 9  # of the real run's length
RATE_STEP = math.log(10) / 8
RATE_REACH = 32  # steps on each side of the centre


class Spread(Record):
    """How a workload differs from its analogue: standard deviations in the analogue's unit, and reaches."""

    pace: float  # of the gain from a longer run
    length: float
    data: float  # of what a scale model loses
    decay: float  # of what a stronger decay gains
    shape: float  # of all optimizers alike
    optimizer: float  # of one optimizer's level
    optimizer_shape: float
    point: float  # of one setting at one length
    far_point: float  # the same, for each unit that it trails the best
    noise: float  # from run to run
    untrained: float
    full_progress: float  # from the untrained score. A probe that has made less strays less
    least_share: float  # of the usual residual, in one that has made none
    rate_reach: float
    decay_reach: float
    length_reach: float
    level_reach: float  # in length, of an optimizer's level
    epochs_reach: float
    slant: float  # the best rate rises with about this power of 1 + shrink
    carry: float  # the best rate falls with about this power of the length


class Expectation(Record):
    """What a budget bought in replayed races."""

    runs: float
    margin: float
    gains_found: float


class Fit(Record):
    analogues: tuple[str, ...]
    spread: Spread
    rate_law: tuple[float, ...]  # the weights of `rate_features`
    rate_spread: float
    rate_spreads: dict[str, float]  # of each line's own best rate around its analogue's
    log_unit_spread: float
    roughness_spread: float  # of the log of the residual's size, from workload to workload
    relevance: tuple[float, ...]  # of each trait, in choosing analogues
    least_weight: float  # of an analogue whose traits are far off
    ridge: float  # holds back the trend along the traits
    likeness: float  # the share of one analogue's peculiarities that a workload like it has too
    freedom: float  # how far it strays from that analogue, where the analogues differ by 1
    level_widening: float = 1  # these two make the intervals and the chances come true
    own_handicap: float = 0  # standard deviations of the gain that go to a set-up which may have been tuned
    expectations: tuple[Expectation, ...] = ()


class Belief(NamedTuple):
    """A mixture of normal distributions over mixes of the surfaces, with one part for each analogue."""

    log_weights: Array
    centres: Array  # analogue, surface
    root: Array  # surface, direction: of the covariance that all parts share
    log_units: Array  # these two for each analogue
    shifts: Array  # of the good rates, from where the law of rates has them


@dataclass(frozen=True)
class Prior:
    fit: Fit
    surfaces: Array  # line, shrink, halving, whether a scale model, rate, surface. The first is the mean
    untrained: Array  # each surface's value for the untrained model
    mixes: Array  # analogue, surface
    traits: Array  # analogue, trait
    log_units: Array
    shifts: Array

    def belief(self, traits: Array) -> Belief:
        """Analogues with like traits count most, and the trend across all of them bridges what is left."""
        fit, middle, sizes = self.fit, self.traits.mean(0), self.traits.std(0)
        ours = np.where(np.isnan(traits), middle, traits).clip(self.traits.min(0), self.traits.max(0))
        theirs, apart = (self.traits - middle) / sizes, (ours - self.traits) / sizes
        known = np.column_stack([self.mixes, self.log_units, self.shifts])
        trend = np.linalg.solve(theirs.T @ theirs + fit.ridge * np.eye(len(ours)), theirs.T @ known)
        centres = known + apart @ trend
        weights = (
            np.exp(-np.square(apart * fit.relevance)[:, ~np.isnan(traits)].sum(1) / 2) + fit.least_weight
        )
        weights /= weights.sum()
        mean = weights @ centres
        deviations = (centres - mean) * np.sqrt(weights)[:, None]
        _, root = np.linalg.qr(deviations[:, 1:-2])
        root = fit.freedom * np.pad(root.T, [(1, 0), (0, 0)])
        centres = mean + fit.likeness * (centres - mean)
        return Belief(np.log(weights), centres[:, :-2], root, *centres[:, -2:].T)


def traits_of(profile: Profile, is_pretrained: bool) -> Array:
    """What is known before any probe that bears on the shape of a sweep; NaN where it is not known."""
    assert profile.steps
    epochs = math.nan if (known := log_epochs(profile)) is None else known
    examples = (profile.steps_per_epoch or math.nan) * (profile.batch_size or math.nan)
    repeats = np.tanh(epochs)  # only a run that repeats its data can overfit
    crowding = repeats and repeats * np.log1p(profile.parameters / examples)
    embedded = sum(group.size for group in profile.groups if group.role != "hidden") / profile.parameters
    return np.array(
        [epochs, repeats, crowding, math.log(profile.steps), embedded, is_pretrained, profile.maximize]
    )


def log_epochs(profile: Profile) -> float | None:
    assert profile.steps
    if profile.held_out == "upcoming":
        return 0
    return (
        math.log(max(1, profile.redundancy * profile.steps / profile.steps_per_epoch))
        if profile.steps_per_epoch
        else None
    )


def looks_pretrained(profile: Profile) -> bool:
    """Light training leaves some matrices unmarked, so a third is enough."""
    return profile.adapters or profile.pretrained > 1 / 3


def model_size(profile: Profile) -> float:
    """In parameters. Under adapters, it is the frozen ones that say how large the model is."""
    return max(profile.parameters, profile.adapters * profile.work.weight_bytes / np.float32().nbytes)


def rate_features(parameters: float, is_pretrained: bool, has_adapters: bool) -> Array:
    size = math.log10(max(parameters, 1e3) / 1e4)
    is_whole = is_pretrained and not has_adapters
    return np.array([1, size, is_whole, is_whole * size, has_adapters, has_adapters * size], dtype=np.float64)


@cache
def stored_prior() -> Prior:
    folder = files("optadvisor.knowledge")
    with (folder / "analogues.npz").open("rb") as file, np.load(file) as stored:
        arrays = {name: stored[name].astype(np.float32 if name == "surfaces" else float) for name in stored}
    return Prior(Fit.model_validate_json((folder / "forecast.json").read_text(encoding="utf-8")), **arrays)
