"""Replay races from each kind of baseline with each data set left out, and see whether the forecasts come true.

python -m benchmarks.yardstick.calibration [--seeds N] [--budgets 0.3,3] [--baselines default,best] [--each]
"""

import argparse
from functools import cache
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from scipy.optimize import minimize
from scipy.stats import norm

from benchmarks.yardstick import DEVELOPMENT, sweep
from benchmarks.yardstick.priors import prior_without
from benchmarks.yardstick.replay import race, tables
from optadvisor.forecast.forecaster import adjust
from optadvisor.forecast.lineup import DEFAULT_BASELINE
from optadvisor.forecast.prior import Expectation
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


@cache
def _probes(workload, runs, kind, seed):
    """Kept, since a widening changes the verdict and hardly the search."""
    known, request = with_baseline(workload, kind), _request(workload, runs, seed)
    return [
        run for record in race(known.outcome, known.profile, request).records() for run in record.observations
    ]


def _request(workload, runs, seed):
    return Request(source=Source(target=workload), budget=Budget(runs=runs), seed=seed)


def replayed(workload, runs, kind, seed, fit=None):
    known = with_baseline(workload, kind)
    with patch("optadvisor.forecast.prior.stored_prior", return_value=prior_without(workload, fit)):
        seen = _probes(workload, runs, kind, seed)
        judged = Judgement(seen, _request(workload, runs, seed), known.profile)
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
        margin=(high - low) / 2 / abs(middle),
        chose=f"{chosen.optimizer[:4]} {chosen.lr:.1g} {chosen.weight_decay:.1g}",
    )


def replay_all(budgets=BUDGETS, baselines=BASELINES, seeds=1, fit=None):
    return [
        replayed(workload, runs, kind, seed, fit)
        for workload in DEVELOPMENT
        for runs in budgets
        for kind in baselines
        for seed in range(seeds)
    ]


def _held(races):
    return np.mean([np.abs((one.draws < one.truth[:, None]).mean(1) - 0.5) < 0.4 for one in races], 0)


def _gains_found(races):
    return np.mean([one.verdict == "switch" for one in races if one.possible >= REAL_GAIN] or [np.nan])


def report(races):
    print("budget baseline  gap worst   own switches harmful found held(ours, theirs) chance true spent")
    for runs, kind in dict.fromkeys((one.runs, one.baseline) for one in races):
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
    races = replay_all(fit=fit)
    gains = np.array([(np.median(d := one.draws[1] - one.draws[0]), d.std()) for one in races])
    true = np.array([one.truth[1] - one.truth[0] for one in races])
    scores, is_own = (
        gains[:, 0] / np.maximum(gains[:, 1], 1e-9),
        np.array([one.baseline != "default" for one in races]),
    )

    def surprise(values):
        chances = norm.cdf((scores - is_own * values[1]) / np.exp(values[0])).clip(0.005, 0.995)
        return -np.log(np.where(true > 0, chances, 1 - chances)).sum() + np.square(values).sum()

    # Never narrower: the sweeps are fewer and more alike than the users' models.
    log_widening, handicap = minimize(surprise, np.zeros(2), method="Nelder-Mead", bounds=[(0, None)] * 2).x

    def shortfall(widening):
        adjusted = (
            one._replace(draws=np.array(adjust(*one.draws, widening, np.exp(log_widening), handicap * own)))
            for one, own in zip(races, is_own, strict=True)
        )
        return abs(_held(list(adjusted))[0] - 0.8)

    level_widening = min(np.arange(1, 2.5, 0.05), key=shortfall)
    found = {
        "level_widening": level_widening,
        "gain_widening": np.exp(log_widening),
        "own_handicap": handicap,
    }
    fit = fit.model_copy(update={name: round(float(value), 2) for name, value in found.items()})
    report(races := replay_all(fit=fit))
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
    races = replay_all(given.budgets, given.baselines, given.seeds)
    for name in DEVELOPMENT if given.each else ():
        cells = [f"{one.gap:5.2f} {one.verdict[0]} {one.chose:<15}" for one in races if one.workload == name]
        print(f"{name:19}", *cells)
    report(races)


if __name__ == "__main__":
    main()
