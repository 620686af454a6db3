"""Fit the forecast's prior to the development sweeps, and write it to knowledge/.

OPTADVISOR_DATA=… python -m benchmarks.yardstick.priors

Every figure is fitted to predict one data set's sweeps from the others'. Last, replayed races set the widenings and
what each budget buys.
"""

import math
from dataclasses import fields, replace
from types import SimpleNamespace

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from benchmarks.yardstick import BENCHMARKS, DEVELOPMENT, DRAWN, mixes
from benchmarks.yardstick.calibration import calibrated
from benchmarks.yardstick.mixes import others, prior_without
from benchmarks.yardstick.rate_law import features, rate_law
from benchmarks.yardstick.surfaces import best_rate, line_of, log_rate, surface
from optadvisor.forecast.analogues import Curves
from optadvisor.forecast.kernel import Sites, covariance
from optadvisor.forecast.points import Point, Points
from optadvisor.forecast.posterior import CEILING, OPEN_MIND, ROUGHNESS
from optadvisor.forecast.prior import LINES, SELDOM_SWEPT, SHRINKS, Fit, Spread, log_epochs, stored_prior

KNOWLEDGE = BENCHMARKS.parent / "knowledge"
# Where the fit starts.
START = Spread(
    pace=0.18, length=0.14, data=0.08, decay=0.03, shape=0.35, optimizer=0.2, optimizer_shape=0.1, point=0.05,
    far_point=0.3, noise=0.06, untrained=0.15,
    full_progress=2, least_share=0.1, rate_reach=1.5, decay_reach=2.5, length_reach=3, level_reach=8,
    epochs_reach=8, slant=0.35, carry=0.35,
)  # fmt: skip
PULL = 80  # towards the start. Left free, the fit explains the flanks at the expense of the best settings
# These two were chosen by replaying a few values. Others near them did about as well.
RIDGE, LIKENESS = 40, 0.6
DESIGNS = 3  # imagined races for each workload
TAILS = math.sqrt(1 - 2 / OPEN_MIND)  # the scale of a Student's t whose standard deviation is 1
PROBES, ENDS = 18, 6  # in each


def learns(name):
    """Some drawn workloads do not, and their sweeps are all noise."""
    return surface(name).untrained * surface(name).unit > 0.05


def first_fit(names):
    """Plain statistics of the sweeps."""
    surfaces = [surface(name) for name in names]
    misses = [surface(name).centre - features(name) @ rate_law(others(name, names)) for name in names]
    offsets = {
        line: [best_rate(one.curve((line, 0), 3, False)) for one in surfaces if (line, 0) in one.setups]
        for line in SELDOM_SWEPT
    }
    carries = [
        (best_rate(one.curve(setup, 5, False)) - best_rate(one.curve(setup, 0, False))) / math.log(32)
        for one in surfaces
        for setup in one.setups
        if setup[0] in ("adamw", "muon", "soap") and setup[1] < SHRINKS[-1]
    ]
    units = np.log([one.unit for one in surfaces])
    return Fit(
        analogues=names,
        spread=START.model_copy(update={"carry": round(np.median(carries), 2)}),
        rate_law=rate_law(names),
        rate_spread=round(math.sqrt(np.mean(np.square(misses))) * TAILS, 2),
        # The analogues hold about half of each of these variances already.
        rate_spreads={line: round(np.std(found) / math.sqrt(2), 2) for line, found in offsets.items()},
        log_unit_spread=round(units.std() * TAILS, 2),
        roughness_spread=0.6,
        relevance=[0.5] * len(mixes.traits(names[0])),
        least_weight=0.02,
        ridge=RIDGE,
        likeness=LIKENESS,
        freedom=0.55,
    )


def _rounded(value):
    return float(f"{value:.2g}")


def fit_belief(fit):
    """For the density of each workload's own mix, given only its traits."""
    cases = [
        (prior_without(name, fit), mixes.traits(name), mixes.mix_of(name, others(name, fit.analogues)))
        for name in fit.analogues
    ]
    start = np.log([*fit.relevance, fit.least_weight])

    def changes(logs, tidy=float):
        *relevance, least_weight = map(tidy, np.exp(logs))
        return {"relevance": tuple(relevance), "least_weight": least_weight}

    def loss(logs):
        total, tried = np.square(logs - start).sum(), fit.model_copy(update=changes(logs))
        for prior, traits, mix in cases:
            belief = replace(prior, fit=tried).belief(traits)
            apart = (mix - np.exp(belief.log_weights) @ belief.centres)[1:]
            root = np.linalg.cholesky(belief.root[1:] @ belief.root[1:].T + 0.05**2 * np.eye(len(apart)))
            # Heavy tails, or the few oddest sweeps would decide.
            misfit = np.square(np.linalg.solve(root, apart)).sum()
            total += np.log(root.diagonal()).sum() + (4 + len(apart)) / 2 * np.log1p(misfit / 4)
        return total / len(cases)

    found = minimize(loss, start, method="L-BFGS-B", options={"maxiter": 8})
    return fit.model_copy(update=changes(found.x, _rounded))


def _design(one, random):
    """Rows like a race's: many short probes, fewer long ones, and then good and usual settings at full length."""
    rows = [row for row in one.rows if row["length"] and row["schedule"] == "usual"]
    lowest = {}
    for row in rows:
        row["units"], at = one.in_units(one.scale.warp(row["score"])), (row["length"], row["data"])
        lowest[at] = min(lowest.get(at, np.inf), row["units"])
    for row in rows:
        row["best"] = lowest[row["length"], row["data"]]
        row["behind"] = min(row["units"] - row["best"], CEILING)
    chosen = []

    def take(count, shortest, longest, tolerance, optimizers=LINES):
        pool = [r for r in rows if shortest <= r["length"] <= longest and r["optimizer"] in optimizers]
        pool = [row for row in pool if row not in chosen]
        weights = np.array([1e-4 + np.exp(-row["behind"] / tolerance) for row in pool])
        chosen.extend(pool[at] for at in random.choice(len(pool), count, False, weights / weights.sum()))

    longest = random.choice([1 / 32, 1 / 8, 1 / 2, 1 / 2, 1])
    take(PROBES // 2, 0, 1 / 32, 0.7)
    take(PROBES // 3, 1 / 32, min(longest, 1 / 8), 0.4)
    take(PROBES // 6, min(longest, 1 / 4), longest, 0.3)
    take(ENDS - 2, 1, 1, 0.3)
    take(2, 1, 1, 1, ("adamw",))
    return chosen


def _cases(fit):
    """For each imagined race, at the workload's true centre and unit: its sites, and what the prior makes of them."""
    whole = fit.model_copy(update={"likeness": 1, "freedom": 1})
    for name in fit.analogues:
        one, prior, random = surface(name), prior_without(name, whole), np.random.default_rng(0)
        belief = prior.belief(mixes.traits(name))
        # Equally many for every case, in proportion to their weights.
        parts = np.searchsorted(np.exp(belief.log_weights).cumsum(), (np.arange(48) + 0.5) / 48)
        mean = np.exp(belief.log_weights) @ belief.centres
        for _ in range(DESIGNS):
            rows = _design(one, random)
            points = Points(
                [
                    Point(
                        LINES.index(line_of(r)),
                        log_rate(r),
                        r["shrink"],
                        *np.log([r["length"], r["data"]]),
                        r["seed"],
                    )
                    for r in rows
                ]
            )
            ones, behind = np.ones(len(rows)), np.array([row["behind"] for row in rows])
            curves = Curves(prior.surfaces, points, points.arm, fit.spread.carry, ones)
            surfaces = curves.each(np.array([one.centre]))[:, 0]
            progress = np.where(points.length < 0, [one.untrained - row["best"] for row in rows], np.inf)
            epochs = np.maximum(0, (log_epochs(one.profile) or 0) + points.length - points.data)
            yield (
                Sites(points, points.arm, 0 * ones, points.rate, behind, progress, epochs),
                behind + [row["best"] for row in rows] - surfaces @ mean,
                surfaces @ (belief.centres[parts] - mean).T,
                surfaces @ belief.root,
            )


def _stacked(sites):
    """As one, since many small arrays are slow."""
    columns = {name: np.stack([getattr(one.points, name) for one in sites]) for name in Point._fields}
    rest = {field.name: np.stack([getattr(one, field.name) for one in sites]) for field in fields(Sites)[1:]}
    return Sites(SimpleNamespace(**columns), **rest)


def fit_spread(fit):
    """Chiefly for the chance of the full-length scores, given the probes."""
    sites, *rest = zip(*_cases(fit), strict=True)
    sites, (residuals, centres, free) = _stacked(sites), map(np.stack, rest)
    shared = free @ free.mT
    # The carry is measured at the best rates. Fitted, it would follow the flanks, where only distance counts.
    # An optimizer's level stays wide, so that probes can overrule the analogues: replayed races then choose better.
    names = [name for name in Spread.model_fields if name not in ("carry", "untrained", "optimizer")]
    own = ("freedom", "roughness_spread")
    start = np.log([*(getattr(fit.spread, name) for name in names), *(getattr(fit, name) for name in own)])

    def fit_at(logs, tidy=float):
        values = dict(zip((*names, *own), map(tidy, np.exp(logs)), strict=True))
        spread = fit.spread.model_copy(update={name: values.pop(name) for name in names})
        return fit.model_copy(update={"spread": spread, **values})

    def loss(logs):
        tried = fit_at(logs)
        within, apart = (
            covariance(tried.spread, sites, sites),
            residuals[..., None] - tried.likeness * centres,
        )
        weights, densities = -np.square(np.log(ROUGHNESS) / tried.roughness_spread) / 2, []
        for roughness, weight in zip(ROUGHNESS, weights - logsumexp(weights), strict=True):
            root = np.linalg.cholesky(roughness**2 * within + tried.freedom**2 * shared)
            terms = np.square(np.linalg.inv(root) @ apart) / 2 + np.log(root.diagonal(0, 1, 2))[..., None]
            # The first term holds only the level, which any value fits.
            densities.append(weight - terms[:, 1:].cumsum(1)[:, [PROBES - 2, -1]])
        probes, everything = logsumexp(densities, (0, 3)).sum(0)
        return (PULL * np.square(logs - start).sum() - (everything - probes) - probes / 4) / len(residuals)

    found = minimize(loss, start, method="L-BFGS-B", options={"maxiter": 10})
    print(f"Loss {loss(start):.3f} at the start, {found.fun:.3f} fitted", flush=True)
    return fit_at(found.x, _rounded)


def write(fit):
    arrays = {name: values.astype(np.float16) for name, values in mixes.arrays(fit.analogues).items()}
    np.savez(KNOWLEDGE / "analogues.npz", **arrays)
    (KNOWLEDGE / "forecast.json").write_text(fit.model_dump_json(indent=1) + "\n")
    stored_prior.cache_clear()


if __name__ == "__main__":
    write(calibrated(fit_spread(fit_belief(first_fit(tuple(filter(learns, (*DEVELOPMENT, *DRAWN))))))))
