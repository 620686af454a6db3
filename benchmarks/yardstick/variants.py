"""What other hyperparameters gain over those of the sweeps: the measurement behind `[settings]` in search.toml.

python -m benchmarks.yardstick.variants [WORKLOAD...]

Each optimizer runs at its best rate and decay in the sweep, on another seed. The default is the drawn workloads.
"""

import sys
from collections import defaultdict

import numpy as np

from benchmarks.yardstick import DRAWN, sweep
from benchmarks.yardstick.figures import REAL_GAIN
from optadvisor.catalog.cards import card
from optadvisor.trials.values import Cohort, Schedule, Trial

VARIANTS = {
    "muon": [
        {"momentum": 0.9, "betas": [0.8, 0.99]},
        {"momentum": 0.8, "betas": [0.8, 0.99]},
        {"momentum": 0.95, "betas": [0.9, 0.95]},
        {"momentum": 0.9, "betas": [0.8, 0.99], "warmup": 0.2},
    ],
    "soap": [{"betas": [0.9, 0.99]}, {"betas": [0.8, 0.95]}, {"betas": [0.9, 0.99], "warmup": 0.2}],
    "adamw": [{"betas": [0.9, 0.95]}, {"betas": [0.8, 0.99]}, {"warmup": 0.2}],
}


def _trials(rows, steps):
    """For each optimizer that was swept: its best, and then its variants."""
    for optimizer, changes in VARIANTS.items():
        if own := [row for row in rows if row["optimizer"] == optimizer]:
            best, known = min(own, key=lambda row: row["score"]), card(optimizer).hyperparameters
            swept = sweep.grid_settings(optimizer, best["shrink"], best["lr"], steps)
            swept = swept.changed(**{name: known[name].default for name in changes[0]})
            for change in ({}, *changes):
                settings = swept.changed(**{name: value for name, value in change.items() if name in known})
                schedule = Schedule(**{name: value for name, value in change.items() if name not in known})
                yield (
                    change,
                    Trial(settings=settings.model_copy(update={"schedule": schedule}), steps=steps, seed=0),
                )


def variants(workloads):
    from optadvisor.trials.inspection import inspect_workload
    from optadvisor.trials.loop import run_cohort

    gains = defaultdict(list)
    for workload in workloads:
        source, rows = sweep.source_of(workload), [r for r in sweep.read_table(workload) if r["length"] == 1]
        default = next(
            r["score"] for r in rows if (r["optimizer"], r["shrink"], r["lr"]) == ("adamw", 0, 1e-3)
        )
        if (gap := default - min(row["score"] for row in rows)) < REAL_GAIN * abs(default):
            continue
        profile = inspect_workload(sweep.SLOT, source, sweep.SEED)
        changes, trials = zip(*_trials(rows, profile.steps), strict=True)
        cohort = Cohort(trials=trials, lanes=profile.lanes > 0, held_out_batches=64)
        outcomes = run_cohort(sweep.SLOT, source, sweep.SEED, profile, cohort)
        swept = {}
        for change, trial, outcome in zip(changes, trials, outcomes, strict=True):
            score = outcome.score if outcome.status == "ok" else np.inf
            first = swept.setdefault(trial.settings.optimizer, score)
            if change:
                gains[f"{trial.settings.optimizer} {change}"].append(np.clip((first - score) / gap, -1, 1))
    print("The share of the gap gained: mean, its standard error, median, workloads")
    for name, values in gains.items():
        error = np.std(values) / len(values) ** 0.5
        print(f"{name:62} {np.mean(values):+.3f} {error:.3f} {np.median(values):+.3f} {len(values)}")


if __name__ == "__main__":
    variants(sys.argv[1:] or DRAWN)
