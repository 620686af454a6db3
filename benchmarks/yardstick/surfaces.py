"""A sweep's ragged table, filled out to the regular grid of an analogue."""

import math
from collections import defaultdict
from functools import cache

import numpy as np
from scipy.interpolate import PchipInterpolator

from benchmarks.yardstick import sweep
from optadvisor.catalog.cards import card
from optadvisor.forecast.posterior import CEILING
from optadvisor.forecast.prior import CONSTANT_RATE, HALVINGS, LINES, RATE_REACH, RATE_STEP, SHRINKS
from optadvisor.forecast.scale import Scale

RATES = np.arange(-RATE_REACH, RATE_REACH + 1) * RATE_STEP
ADAMW = ("adamw", 0)
# What a set-up that was not swept is judged from.
KIN = {"soap": "muon"}


def line_of(row):
    return CONSTANT_RATE if row["schedule"] == "constant" else row["optimizer"]


def log_rate(row):
    return math.log(row["lr"] / card(row["optimizer"]).probe.start_lr)


def best_rate(curve):
    """A soft minimum, which noise and flat valleys move little."""
    depth = np.clip(curve[0] - curve.min(), 0.01, 1)  # the shortest probes hardly leave the untrained score
    weights = np.exp(-(curve - curve.min()) / (0.15 * depth))
    return float(weights @ RATES / weights.sum())


def moved(curve, right, up=0.0):
    return np.interp(RATES - right, RATES, curve) + up


class Surface:
    """One workload's scores, warped, centred on its good rates and in its own unit."""

    def __init__(self, workload, keep_bad_scores=False):
        self.workload, self.profile = workload, sweep.read_profile(workload)
        self.rows = sweep.read_rows(workload)
        self.scale = Scale.of((row["score"] for row in self.rows), self.profile.maximize)
        lines = defaultdict(dict)
        for row in self.rows:
            if row["length"] and row["seed"] == sweep.SEED:
                key = (line_of(row), row["shrink"]), round(-math.log2(row["length"])), row["data"] < 1
                lines[key][log_rate(row)] = float(self.scale.warp(row["score"]))
        self._find_centre_and_unit(lines)
        self._lowest = defaultdict(lambda: math.inf)
        for (_, *fidelity), line in lines.items():
            self._lowest[*fidelity] = min(self._lowest[*fidelity], self.in_units(min(line.values())))
        self.setups = {key[0] for key in lines if key[1] == 0}
        untrained = [self.in_units(self.scale.warp(row["score"])) for row in self.rows if not row["length"]]
        self.untrained = min(
            [*untrained, math.inf if untrained and keep_bad_scores else self._lowest[5, False] + CEILING]
        )
        self._curves = {
            key: self._curve(line, self._lowest[key[1:]], keep_bad_scores) for key, line in lines.items()
        }

    def _find_centre_and_unit(self, lines):
        core = {key: line for key, line in lines.items() if key[0] in (ADAMW, ("muon", 0)) and not key[2]}
        self.level = min(min(line.values()) for key, line in lines.items() if key[1] == 0)
        eighths = [line for key, line in core.items() if key[1] == 3]
        self.centre = float(np.mean([min(line, key=line.get) for line in eighths]))
        near = [
            value
            for key, line in core.items()
            for rate, value in line.items()
            if key[1] <= 5 and -2.5 < rate - self.centre < 1.5 and value < math.inf
        ]
        self.unit = float(np.percentile(near, 70) - self.level) / 2

    def in_units(self, values):
        return (values - self.level) / self.unit

    def score(self, units):
        return self.scale.unwarp(units * self.unit + self.level)

    def _curve(self, line, lowest, keep_bad_scores):
        rates = np.array(sorted(line))
        values, ceiling = self.in_units(np.array([line[rate] for rate in rates])), lowest + CEILING
        values = np.minimum(values, np.where(keep_bad_scores & np.isfinite(values), np.inf, ceiling))
        rates = rates - self.centre
        curve = PchipInterpolator(rates, values)(np.clip(RATES, rates[0], rates[-1]))
        # Past the sweep's edge a curve goes on as it was going, and bends upwards: sharply at high rates.
        for edge, inner, bend in ((0, 1, 0.08), (-1, -2, 0.3)):
            beyond = np.maximum(0, (RATES - rates[edge]) * np.sign(rates[edge] - rates[inner]))
            slope = (values[edge] - values[inner]) / abs(rates[edge] - rates[inner])
            rise = max(slope, -0.15) * beyond + bend * beyond**2
            # No rate is so low that it does harm.
            highest = min(ceiling, self.untrained) if edge == 0 else ceiling
            curve = np.where(beyond > 0, np.minimum(curve + rise, max(highest, values[edge])), curve)
        return curve

    @cache  # noqa: B019
    def curve(self, setup, halving, is_scaled):
        """For a set-up that was swept, at any length."""
        is_scaled = is_scaled and halving > 0
        if (setup, halving, is_scaled) in self._curves:
            return self._curves[setup, halving, is_scaled]
        swept = sorted({0} | {key[1] for key in self._curves if (key[0], key[2]) == (setup, is_scaled)})
        before = max(at for at in swept if at < halving)
        longer = self.curve(setup, before, is_scaled)
        if after := min((at for at in swept if at > halving), default=0):
            shorter, share = self.curve(setup, after, is_scaled), (halving - before) / (after - before)
            # The valley runs aslant, so neighbours are taken along it.
            slant = np.clip(
                best_rate(shorter) - best_rate(longer), -0.1 * (after - before), 0.7 * (after - before)
            )
            return (1 - share) * moved(longer, share * slant) + share * moved(shorter, (share - 1) * slant)
        if (setup, is_scaled) == (ADAMW, False):
            # Each halving takes as large a share of the progress as the last ones did.
            share = np.clip(
                self._progress(longer) / self._progress(self.curve(ADAMW, before - 2, False)), 0.2, 0.9
            )
            return self._slowed(longer, 0.2 * (halving - before), share ** ((halving - before) / 2))
        # It changes with the length as AdamW's does, and a scale model as a probe on all the data does.
        guide = (ADAMW, is_scaled) if setup != ADAMW else (ADAMW, False)
        then, now = (self.curve(guide[0], at, guide[1]) for at in (before, halving))
        right = np.clip(best_rate(now) - best_rate(then), -1, 3)
        return self._slowed(longer, right, min(self._progress(now) / self._progress(then), 1.5))

    def _progress(self, curve):
        return max(self.untrained - curve.min(), 0.01)

    def _slowed(self, curve, right, share):
        curve = moved(curve, right)
        return curve + (1 - share) * np.maximum(self.untrained - curve, 0)

    def kin(self, setup):
        """The swept set-up that is nearest to this one."""
        name, shrink = setup
        options = [(name, weaker) for weaker in SHRINKS[::-1] if weaker <= shrink]
        options += [(KIN.get(name), weaker) for weaker in (shrink, 0)] + [("adamw", shrink), ADAMW]
        return next(option for option in options if option in self.setups)

    def grid(self, donors=()):
        """Line, shrink, halving, whether a scale model, rate. What was not swept comes from the most alike donor."""
        grid, donors = (
            np.empty((len(LINES), len(SHRINKS), HALVINGS, 2, len(RATES))),
            sorted(donors, key=self.distance),
        )
        for line, shrink, halving, is_scaled in np.ndindex(grid.shape[:4]):
            setup = (LINES[line], SHRINKS[shrink] * (LINES[line] in ("adamw", "muon", "soap")))
            kin = self.kin(setup)
            curve = self.curve(kin, halving, bool(is_scaled))
            donor = next((other for other in donors if {setup, kin} <= other.setups), None)
            if setup != kin and donor:
                wanted, theirs = (donor.curve(some, halving, bool(is_scaled)) for some in (setup, kin))
                curve = moved(wanted, best_rate(curve) - best_rate(theirs), curve.min() - theirs.min())
            grid[line, shrink, halving, is_scaled] = curve
        constant, adamw = grid[LINES.index(CONSTANT_RATE)], grid[0]
        # Its lines are short. At low rates it goes as far as a decaying rate twice as high.
        for at in np.ndindex(constant.shape[1:3]):
            slow = moved(adamw[0, *at], -math.log(2))
            constant[0, *at] = np.maximum(
                constant[0, *at], np.where(best_rate(slow) - 1 > RATES, slow, -np.inf)
            )
        # Users' constant rates often come with a decay, which acts as it does under a schedule.
        constant[1:] = np.maximum(constant[:1] + adamw[1:] - adamw[:1], adamw[1:].min(-1, keepdims=True))
        return grid

    @cache  # noqa: B019
    def distance(self, other):
        pairs = ((one.curve(ADAMW, at, False) for one in (self, other)) for at in (0, 3, 5))
        return sum(np.square(np.subtract(*pair))[RATE_REACH - 12 : RATE_REACH + 7].mean() for pair in pairs)


@cache
def surface(workload):
    return Surface(workload)
