"""Fit the forecast's prior to the development sweeps, and write it to knowledge/.

OPTADVISOR_DATA=… python -m benchmarks.yardstick.priors

Every figure is fitted to predict one data set's sweeps from the others'. The public sweeps of large models say
how the best rate changes with size. Last, replayed races set the widenings and what each budget buys.
"""

import csv
import json
import math
import os
from dataclasses import fields
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.optimize import minimize
from scipy.special import gammaln, logsumexp

from benchmarks.yardstick import BENCHMARKS, DATA_SET, DEVELOPMENT
from benchmarks.yardstick.surfaces import best_rate, line_of, log_rate, surface
from optadvisor.catalog.cards import card
from optadvisor.forecast.analogues import PIVOT
from optadvisor.forecast.kernel import Sites, covariance
from optadvisor.forecast.points import Arm, Point, Points
from optadvisor.forecast.posterior import PARTICLES, Evidence, Posterior
from optadvisor.forecast.prior import (
    LINES,
    SHRINKS,
    Fit,
    Prior,
    Spread,
    log_epochs,
    looks_pretrained,
    model_size,
    rate_features,
    stored_prior,
)

KNOWLEDGE = BENCHMARKS.parent / "knowledge"
# Where the fit starts.
START = Spread(
    pace=0.25, length=0.15, data=0.1, decay=0.05, shape=0.4, optimizer=0.15, optimizer_shape=0.2, point=0.03,
    far_point=0.4, noise=0.035, untrained=0.7, rate_reach=1.5, decay_reach=2.5, length_reach=4, level_reach=4,
    epochs_reach=5, slant=0.35, carry=0.35, tails=3,
)  # fmt: skip
# These three were chosen by trying a few values, each data set left out. Others near them did about as well.
BLEND = 0.5  # of an analogue that comes from the sweeps most like it
TEMPERING = 0.5
SLANT_SPREAD = 0.2
PULL = 50  # towards the start. Left free, the fit explains the flanks at the expense of the best settings
DESIGNS = 10  # imagined races for each workload
PUBLIC_WEIGHT = 1  # each public table counts as this many workloads


@cache
def _arrays(names):
    surfaces = [surface(name) for name in names]
    grids = np.stack([one.grid(surfaces) for one in surfaces], axis=-1)
    # One sweep's accidents predict nothing, so each is blended with those that are like it.
    distances = np.array([[one.distance(other) for other in surfaces] for one in surfaces])
    epochs = np.array([log_epochs(one.profile) or 0 for one in surfaces])
    distances *= 1 + np.square(epochs - epochs[:, None]) / epochs.var()
    np.fill_diagonal(distances, np.inf)
    weights = np.exp(-distances / distances.min(1, keepdims=True))
    weights = BLEND * weights / weights.sum(1, keepdims=True) + (1 - BLEND) * np.eye(len(names))
    return {
        "surfaces": np.ascontiguousarray((grids @ weights.T).swapaxes(-1, -2)),
        "untrained": weights @ [one.untrained for one in surfaces],
        "log_epochs": np.array([log_epochs(one.profile) or 0 for one in surfaces]),
        "is_pretrained": np.array([looks_pretrained(one.profile) for one in surfaces]) * 1.0,
    }


def prior_without(workload, fit=None):
    """With no analogue from this workload's data set, and a law of rates that has not seen it."""
    fit = fit or stored_prior().fit
    names = tuple(name for name in fit.analogues if DATA_SET[name] != DATA_SET[workload])
    return Prior(fit.model_copy(update={"analogues": names, "rate_law": _rate_law(names)}), **_arrays(names))


@cache
def _public_rates():
    """(features, the log of the best rate over AdamW's card's, weight), for the runs as they were."""
    folder, start = Path(os.environ["OPTADVISOR_DATA"]), card("adamw").probe.start_lr
    with (folder / "marin-sweeps.csv").open() as file:
        marin = [row for row in csv.DictReader(file) if row["centre"] and row["optimizer"] == "adamw"]
    with (folder / "tinker-lora-sweeps.csv").open() as file:
        lora = {}
        for row in csv.DictReader(file):
            lora.setdefault((row["model"], row["rank"]), []).append(
                (float(row["test_nll"]), float(row["lr"]))
            )
    rows = []
    for row in marin:
        size = float(row["size"][:-1]) * {"m": 1e6, "b": 1e9}[row["size"][-1]]
        rate = json.loads(row["centre"])["learning_rate"]
        rows.append((rate_features(size, False, False), math.log(rate / start), PUBLIC_WEIGHT / len(marin)))
    # The table does not give its models' sizes, which lie around ten billion.
    lora_rate = np.mean([math.log(min(runs)[1] / start) for runs in lora.values()])
    return [*rows, (rate_features(1e10, True, True), lora_rate, PUBLIC_WEIGHT)]


def _features(name):
    profile = surface(name).profile
    return rate_features(model_size(profile), looks_pretrained(profile), profile.adapters)


@cache
def _rate_law(names):
    rows = [(_features(name), surface(name).centre, 1) for name in names]
    rows += [(features, rate - START.carry * PIVOT, weight) for features, rate, weight in _public_rates()]
    # No table has a large model fine-tuned whole. BERT's authors advise 2e-5 to 5e-5 (arXiv 1810.04805, A.3).
    bert = math.log(3e-5 / card("adamw").probe.start_lr) - START.carry * PIVOT
    features, rates, weights = map(
        np.array, zip(*rows, (rate_features(1.1e8, True, False), bert, 1), strict=True)
    )
    ridge = np.diag([1e-6, *[0.3] * (features.shape[1] - 1)])
    return tuple(
        np.linalg.solve(features.T * weights @ features + ridge, features.T * weights @ rates).round(3)
    )


def first_fit(names):
    """All but the residual's spread, which are plain statistics of the sweeps."""
    surfaces = [surface(name) for name in names]
    misses = [
        surface(name).centre
        - _features(name) @ _rate_law(tuple(n for n in names if DATA_SET[n] != DATA_SET[name]))
        for name in names
    ]
    offsets = {
        line: [best_rate(one.curve((line, 0), 3, False)) for one in surfaces if (line, 0) in one.setups]
        for line in LINES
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
        rate_law=_rate_law(names),
        rate_spread=round(math.sqrt(np.mean(np.square(misses))), 2),
        # The analogues hold about half of each of these variances already.
        rate_spreads={
            line: round(max(0.2, np.std(found or [0]) / math.sqrt(2)), 2) for line, found in offsets.items()
        },
        carry_spread=round(np.std(carries) / 4, 2),
        slant_spread=SLANT_SPREAD,
        tempering=TEMPERING,
        log_unit=round(units.mean(), 2),
        log_unit_spread=round(units.std(), 2),
        epochs_reach=round(np.std([log_epochs(one.profile) or 0 for one in surfaces]) / 2, 2),
    )


def _design(one, random):
    """Rows like a race's: many short probes, fewer long ones, and then good and usual settings at full length."""
    rows = [row for row in one.rows if row["length"] and row["schedule"] == "usual"]
    longest = random.choice([1 / 32, 1 / 8, 1 / 8, 1 / 2, 1])
    lowest = {}
    for row in rows:
        row["units"] = one.in_units(one.scale.warp(row["score"]))
        lowest[row["length"], row["data"]] = min(
            lowest.get((row["length"], row["data"]), np.inf), row["units"]
        )

    def some(count, wanted, tolerance):
        pool = [row for row in rows if wanted(row)]
        weights = np.array(
            [1e-4 + np.exp(-(row["units"] - lowest[row["length"], row["data"]]) / tolerance) for row in pool]
        )
        count = min(count, len(pool))
        return (
            [pool[at] for at in random.choice(len(pool), count, False, weights / weights.sum())]
            if pool
            else []
        )

    probes = some(8, lambda row: row["length"] <= 1 / 32, 1)
    probes += some(6 * (longest >= 1 / 8), lambda row: row["length"] == 1 / 8, 0.5)
    probes += some(4 * (longest > 1 / 8), lambda row: 1 / 8 < row["length"] < 1, 0.3)
    probes += some(3 * (longest == 1), lambda row: row["length"] == 1, 0.3)
    ends = some(4, lambda row: row["length"] == 1 and row not in probes, 0.3)
    ends += some(
        2, lambda row: (row["length"], row["optimizer"]) == (1, "adamw") and row not in probes + ends, 1
    )
    return probes, ends


def _points(rows):
    return Points(
        [
            Point(
                LINES.index(line_of(r)),
                log_rate(r),
                r["shrink"],
                math.log(r["length"]),
                math.log(r["data"]),
                r["seed"],
            )
            for r in rows
        ]
    )


def _cases(fit):
    """For each imagined race: the sites, and each particle's residuals, the probes' first."""
    arms = [Arm(None, line, True, None, True, True) for line in range(len(LINES))]
    for name in fit.analogues:
        one, prior, random = surface(name), prior_without(name, fit), np.random.default_rng(0)
        resemblance = prior.resemblance(one.profile, looks_pretrained(one.profile))
        untrained = next((float(one.scale.warp(row["score"])) for row in one.rows if not row["length"]), None)
        for _ in range(DESIGNS):
            probes, ends = _design(one, random)
            values = one.scale.warp([row["score"] for row in probes])
            centre = _features(name) @ prior.fit.rate_law
            posterior = Posterior(
                prior,
                Evidence(
                    arms,
                    _points(probes),
                    values,
                    untrained,
                    resemblance,
                    centre,
                    fit.rate_spread,
                    log_epochs(one.profile),
                ),
            )
            sites, expected = posterior.unaided(_points(ends))
            values = np.minimum(one.scale.warp([row["score"] for row in ends]), one.level + 3 * one.unit)
            residuals = np.concatenate(
                [posterior.residuals, (values[:, None] - posterior.level) / posterior.units - expected]
            )
            keep = slice(None, None, PARTICLES // 32)
            yield posterior.sites + sites, residuals[:, keep], len(posterior.residuals)


def _stacked(cases):
    """Cases of one size as one, since many small arrays are slow."""
    alike = {}
    for sites, residuals, known in cases:
        alike.setdefault((len(residuals), known), []).append((sites, residuals))
    for (_, known), some in alike.items():
        sites, residuals = zip(*some, strict=True)
        columns = {name: np.stack([getattr(one.points, name) for one in sites]) for name in Point._fields}
        rest = {
            field.name: np.stack([getattr(one, field.name) for one in sites]) for field in fields(Sites)[1:]
        }
        yield Sites(SimpleNamespace(**columns), **rest), np.stack(residuals), known


def _log_densities(spread, sites, residuals, known):
    """Each particle's, of the probes and of all."""
    root = np.linalg.cholesky(covariance(spread, sites, sites) + 1e-6 * np.eye(residuals.shape[1]))
    misfits, tails = np.square(np.linalg.inv(root) @ residuals), spread.tails
    volumes = np.log(root.diagonal(0, 1, 2))[..., None]
    return [
        gammaln((tails + count) / 2) - gammaln(tails / 2) - count / 2 * math.log(tails) - volumes[:, :count].sum(1)
        - (tails + count) / 2 * np.log1p(misfits[:, :count].sum(1) / tails)
        for count in (known, residuals.shape[1])
    ]  # fmt: skip


def fit_spread(fit):
    """Chiefly for the chance of the full-length scores, given the probes."""
    cases, names = list(_stacked(_cases(fit))), list(Spread.model_fields)
    start = np.log([getattr(START, name) for name in names])

    def spread_at(logs):
        return Spread.model_construct(**dict(zip(names, np.exp(logs), strict=True)))

    def loss(logs):
        total = np.square(logs - start).sum() * PULL
        for case in cases:
            probes, everything = _log_densities(spread_at(logs), *case)
            total -= (logsumexp(everything - probes, 1) + probes.mean(1) / 4).sum()
        return total / DESIGNS / len(fit.analogues)

    # The carry is measured at the best rates. Fitted, it would follow the flanks, where only distance counts.
    fixed = {"tails": (math.log(3), None), "carry": (math.log(fit.spread.carry),) * 2}
    bounds = [fixed.get(name, (None, None)) for name in names]
    found = minimize(
        loss, np.log([getattr(fit.spread, name) for name in names]), bounds=bounds, options={"maxiter": 10}
    )
    print(f"Loss {loss(start):.3f} at the start, {found.fun:.3f} fitted", flush=True)
    spread = Spread(**{name: float(f"{value:.2g}") for name, value in spread_at(found.x)})
    return fit.model_copy(update={"spread": spread})


def write(fit):
    arrays = {
        name: np.round(100 * values).astype(np.int16) for name, values in _arrays(fit.analogues).items()
    }
    np.savez_compressed(KNOWLEDGE / "analogues.npz", **arrays)
    (KNOWLEDGE / "forecast.json").write_text(fit.model_dump_json(indent=1) + "\n")
    stored_prior.cache_clear()


def main():
    from benchmarks.yardstick.calibration import calibrated

    write(calibrated(fit_spread(first_fit(DEVELOPMENT))))


if __name__ == "__main__":
    main()
