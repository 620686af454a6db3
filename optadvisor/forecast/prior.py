"""What the forecast knows before any probe. `python -m benchmarks.yardstick.priors` fits all of it.

The prior is a set of *analogues*: whole sweeps of other workloads, each centred on its good rates and measured
in a unit of its own. A new workload is taken to resemble one of them, moved along the rate axis and rescaled.
"""

import math
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from optadvisor.forecast.scale import Array
from optadvisor.record import Record
from optadvisor.targets.profile import Profile

# The axes of an analogue.
CONSTANT_RATE = "adamw at a constant rate"
LINES = ("adamw", "muon", "soap", "schedule-free-adamw", "nag", "lamb", CONSTANT_RATE)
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
    rate_reach: float
    decay_reach: float
    length_reach: float
    level_reach: float  # in length, of an optimizer's level
    epochs_reach: float
    slant: float  # the best rate rises with about this power of 1 + shrink
    carry: float  # the best rate falls with about this power of the length
    tails: float  # degrees of freedom: some workloads are rougher all over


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
    carry_spread: float
    slant_spread: float
    log_unit: float
    log_unit_spread: float
    epochs_reach: float  # how near an analogue's epochs must be
    tempering: float  # the power of the evidence for one analogue over another
    level_widening: float = 1  # these three make the intervals and the chances come true
    gain_widening: float = 1
    own_handicap: float = 0  # standard deviations of the gain that go to a set-up which may have been tuned
    expectations: tuple[Expectation, ...] = ()


@dataclass(frozen=True)
class Prior:
    fit: Fit
    surfaces: Array  # line, shrink, halving, whether a scale model, analogue, rate
    untrained: Array  # the rest have one entry for each analogue
    log_epochs: Array
    is_pretrained: Array

    def resemblance(self, profile: Profile, is_pretrained: bool) -> Array:
        """The log of each analogue's weight. Chiefly, only a run that repeats its data can overfit."""
        apart = (self.is_pretrained != is_pretrained) * 1.0
        if (epochs := log_epochs(profile)) is not None:
            apart += np.square((self.log_epochs - epochs) / self.fit.epochs_reach) / 2
        return np.logaddexp(-apart, -2 * math.log(len(apart)))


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
        arrays = {name: stored[name] / 100 for name in stored}
    return Prior(Fit.model_validate_json((folder / "forecast.json").read_text(encoding="utf-8")), **arrays)
