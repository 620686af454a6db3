"""Replay races from each kind of baseline with each data set left out, and see whether the forecasts come true.

python -m benchmarks.yardstick.calibration [--seeds N] [--budgets 0.3,3] [--baselines default,best] [--each]
"""

import argparse
from itertools import product
from multiprocessing import get_context
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from scipy.stats import norm

from benchmarks.yardstick import sweep
from benchmarks.yardstick.mixes import prior_without
from benchmarks.yardstick.replay import race, tables
from optadvisor.forecast.forecaster import adjust
from optadvisor.forecast.lineup import DEFAULT_BASELINE
from optadvisor.forecast.prior import Expectation, stored_prior
from optadvisor.request import Budget, Request
from optadvisor.targets.source import Source
from optadvisor.trials.values import Trial
from optadvisor.verdict.judgement import REAL_GAIN, Judgement

BUDGETS = (0.1, 0.3, 1, 3, 10)
BASELINES = ("default", "decent", "best")
HARM = 0.01


class Race(NamedTuple):
    workload: str
    runs: float
    baseline: str
    verdict: str
    gap: float  # closed by the recommendation
    own_gap: float  # closed by the smallest change, of the gap to that optimizer's own best
    gain: float  # of the leader, as a share of the baseline's score
    possible: float  # the same, of the sweep's best
    spent: float
    chance: float  # that the leader is better
    draws: np.ndarray  # the leader's and the baseline's warped scores
    truth: np.ndarray  # the same, as they turned out on a fresh seed
    margin: float
    chose: str
    unseen_tuning: float
    seen: list


def with_baseline(workload, kind):
    known = tables(workload)
    whole = [row for row in known.rows if row["length"] == 1]
    if kind == "default":
        return known
    if kind == "decent":
        whole = [row for row in whole if (row["optimizer"], row["shrink"]) == ("adamw", 0)]
    best = min(whole, key=lambda row: row["score"])
    rate = best["lr"] / (sweep.RATE_STEP if kind == "decent" else 1)
    return known.with_baseline(
        sweep.grid_settings(best["optimizer"], best["shrink"], rate, known.profile.steps)
    )


def replayed(workload, runs, kind, seed, fit=None, seen=None):
    """`seen` are the probes of an earlier replay. A widening changes the verdict, and hardly the search."""
    known = with_baseline(workload, kind)
    request = Request(source=Source(target=workload), budget=Budget(runs=runs), seed=seed)
    with patch("optadvisor.forecast.prior.stored_prior", return_value=prior_without(workload, fit)):
        if seen is None:
            records = race(known.outcome, known.profile, request).records()
            seen = [run for record in records for run in record.observations]
        judged = Judgement(seen, request, known.profile)
        space, scale = judged.forecaster.space, judged.forecaster.scale
        own, chosen = space.baseline.optimizer, space.settings(judged.recommended)
        name = judged.leader or own
        leader, contest = space.settings(judged.points[name]), judged.contests[name]
    if not any(run.optimizer == name and run.outcome.status == "ok" for run in seen):
        leader = DEFAULT_BASELINE
    theirs, whole = known.score(space.baseline), [row for row in known.rows if row["length"] == 1]
    own_best = min(row["score"] for row in whole if row["optimizer"] == known.baseline.optimizer)
    fresh = [
        known.outcome(Trial(settings=some, steps=space.steps, seed=9000 + seed)).score
        for some in (leader, space.baseline)
    ]
    low, middle, high = np.quantile(contest.ours, [0.1, 0.5, 0.9])
    return Race(
        workload=workload,
        runs=runs,
        baseline=kind,
        verdict=judged.verdict,
        gap=known.gap_closed(chosen),
        own_gap=np.clip(
            (theirs - known.score(space.settings(judged.points[own]))) / max(theirs - own_best, 1e-9),
            -1,
            1.25,
        ),
        gain=(theirs - known.score(leader)) / abs(theirs),
        possible=(theirs - min(row["score"] for row in whole)) / abs(theirs),
        spent=sum(run.outcome.steps for run in seen) / space.steps / runs,
        chance=contest.chance(),
        draws=scale.warp(np.maximum([contest.ours, contest.theirs], np.nextafter(scale.floor, np.inf))),
        truth=scale.warp(np.maximum(fresh, np.nextafter(scale.floor, np.inf))),
        unseen_tuning=judged.forecaster.unseen_tuning,
        seen=seen,
        margin=(high - low) / 2 / abs(middle),
        chose=f"{chosen.optimizer[:4]} {chosen.lr:.1g} {chosen.weight_decay:.1g}",
    )


def replay_all(cases, fit):
    """Each case has `replayed`'s arguments. The workers inherit the tables."""
    for workload in {case[0] for case in cases}:
        prior_without(workload, fit), tables(workload)
    with get_context("fork").Pool() as pool:
        return pool.starmap(replayed, [(*case[:4], fit, *case[4:]) for case in cases], chunksize=4)


def worth_tuning(fit):
    """Where the sweep's best gains less on the default, the gap is mostly noise."""

    def gain(known):
        default = known.score(DEFAULT_BASELINE)
        return (default - min(row["score"] for row in known.rows if row["length"] == 1)) / abs(default)

    return [name for name in fit.analogues if gain(tables(name)) >= REAL_GAIN]


def _held(races):
    return np.mean([np.abs((one.draws < one.truth[:, None]).mean(1) - 0.5) < 0.4 for one in races], 0)


def _gains_found(races):
    return np.mean([one.verdict == "switch" for one in races if one.possible >= REAL_GAIN] or [np.nan])


def report(races):
    print("budget baseline  gap worst   own switches harmful found held(ours, theirs) chance true spent")
    for runs, kind in sorted({(one.runs, one.baseline) for one in races}):
        cell = [one for one in races if (one.runs, one.baseline) == (runs, kind)]
        gaps = [
            np.mean([one.gap for one in cell if one.workload == name])
            for name in {one.workload for one in cell}
        ]
        switches = [one for one in cell if one.verdict == "switch"]
        print(
            f"{runs:5}x {kind:8} {np.mean(gaps):4.2f} {min(gaps):5.2f} {np.mean([one.own_gap for one in cell]):5.2f}",
            f"{len(switches):5}/{len(cell)} {sum(one.gain < -HARM for one in switches):7} {_gains_found(cell):5.2f}",
            *(f"{share:8.2f}" for share in _held(cell)),
            f"{np.mean([one.chance for one in cell]):7.2f} {np.mean([one.gain > 0 for one in cell]):4.2f}",
            f"{np.mean([one.spent for one in cell]):5.2f}",
        )
    print("chance_better  races  said  true")
    for low, high in ((0, 0.4), (0.4, 0.6), (0.6, 0.8), (0.8, 0.95), (0.95, 1.01)):
        if some := [one for one in races if low <= one.chance < high]:
            said, true = np.mean([(one.chance, one.gain > 0) for one in some], 0)
            print(f"{low:4} to {min(high, 1):<4} {len(some):7} {said:5.2f} {true:5.2f}")


def calibrated(fit):
    """`fit` has no widening yet."""
    # The workloads are many, so at each budget each has one kind of baseline.
    cases = [
        (name, runs, BASELINES[(place + at) % len(BASELINES)], 0)
        for at, runs in enumerate(BUDGETS)
        for place, name in enumerate(worth_tuning(fit))
    ]
    races = replay_all(cases, fit)
    gains = np.array([(np.median(d := one.draws[1] - one.draws[0]), d.std()) for one in races])
    true = np.array([one.truth[1] - one.truth[0] for one in races])
    scores, is_own = (
        gains[:, 0] / np.maximum(gains[:, 1], 1e-9),
        np.array([one.unseen_tuning for one in races]),
    )

    def surprise(handicap):
        chances = norm.cdf(scores - is_own * handicap).clip(0.01, 0.99)
        return -np.log(np.where(true > 0, chances, 1 - chances)).sum()

    handicap = min(np.arange(0, 2, 0.05), key=surprise)

    def shortfall(widening):
        adjusted = (
            one._replace(draws=np.array(adjust(*one.draws, widening, handicap * one.unseen_tuning)))
            for one in races
        )
        return abs(_held(list(adjusted))[0] - 0.8)

    # Never narrower: the sweeps are more alike than the users' models.
    found = {"level_widening": min(np.arange(1, 2.5, 0.05), key=shortfall), "own_handicap": handicap}
    fit = fit.model_copy(update={name: round(float(value), 2) for name, value in found.items()})
    races = replay_all([(*case, one.seen) for case, one in zip(cases, races, strict=True)], fit)
    report(races)
    by_budget = [[one for one in races if one.runs == runs] for runs in BUDGETS]
    # More budget is never less sure, whatever a few races happen to show.
    margins = np.minimum.accumulate([np.median([one.margin for one in some]) for some in by_budget])
    shares = np.maximum.accumulate([_gains_found(some) for some in by_budget])
    expectations = [
        Expectation(runs=runs, margin=round(margin, 3), gains_found=round(share, 2))
        for runs, margin, share in zip(BUDGETS, margins, shares, strict=True)
    ]
    return fit.model_copy(update={"expectations": tuple(expectations)})


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--budgets", type=lambda text: list(map(float, text.split(","))), default=BUDGETS)
    parser.add_argument("--baselines", type=lambda text: text.split(","), default=BASELINES)
    parser.add_argument("--each", action="store_true", help="also show what each race chose")
    given = parser.parse_args()
    names = worth_tuning(fit := stored_prior().fit)
    races = replay_all(list(product(names, given.budgets, given.baselines, range(given.seeds))), fit)
    for name in names if given.each else ():
        cells = [f"{one.gap:5.2f} {one.verdict[0]} {one.chose:<15}" for one in races if one.workload == name]
        print(f"{name:31}", *cells)
    report(races)


if __name__ == "__main__":
    main()
