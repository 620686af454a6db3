"""The measurements behind knowledge/search.toml, on the development workloads alone.

python -m benchmarks.yardstick.priors             best rates, and how they move with a probe's length
python -m benchmarks.yardstick.priors variants    what other hyperparameters gain (this one trains)
"""

import sys
from collections import defaultdict

import numpy as np

from benchmarks.yardstick import DEVELOPMENT, model_file, sweep
from optadvisor.catalog.cards import card
from optadvisor.evidence.rates import fitted_rate
from optadvisor.targets.source import find_source
from optadvisor.trials.values import Cohort, Schedule, Trial

VARIANTS = {
    "muon": [
        {},
        {"momentum": 0.9},
        {"momentum": 0.8},
        {"betas": [0.9, 0.95]},
        {"betas": [0.8, 0.99]},
        {"warmup": 0.2},
    ],
    "soap": [{}, {"betas": [0.9, 0.95]}, {"betas": [0.9, 0.99]}, {"betas": [0.95, 0.99]}, {"warmup": 0.2}],
    "adamw": [{}, {"betas": [0.9, 0.95]}, {"warmup": 0.2}],
}


def best_row(rows, optimizer=None):
    full = [row for row in rows if row["length"] == 1 and optimizer in (None, row["optimizer"])]
    return min(full, key=lambda row: row["score"])


def rates(workloads):
    starts, exponents = [], defaultdict(list)
    for rows in map(sweep.read_table, workloads):
        for optimizer in VARIANTS:
            line = [
                row
                for row in rows
                if (row["optimizer"], row["shrink"]) == (optimizer, best_row(rows, optimizer)["shrink"])
            ]
            best = {
                fidelity: fitted_rate(
                    (row["lr"], row["score"]) for row in line if (row["length"], row["data"]) == fidelity
                )
                for fidelity in sweep.FIDELITIES
            }
            starts.append(best[1, 1] / card(optimizer).probe.start_lr)
            for length, data in sweep.FIDELITIES[1:]:
                exponents[data < 1].append(np.log(best[length, data] / best[1, 1]) / -np.log(length))
    for name, values in (
        ("start_scale", starts),
        ("rate_exponent", exponents[False]),
        ("scale_model_exponent", exponents[True]),
    ):
        print(f"{name}: quartiles {np.percentile(values, [25, 50, 75]).round(2).tolist()}")


def variants(workloads):
    from optadvisor.trials.inspection import inspect_workload
    from optadvisor.trials.loop import run_cohort

    gains = defaultdict(list)
    for workload in workloads:
        source, rows = find_source(model_file(workload)), sweep.read_table(workload)
        profile = inspect_workload(sweep.SLOT, source, sweep.SEED)
        default = next(
            r for r in rows if (r["length"], r["optimizer"], r["shrink"], r["lr"]) == (1, "adamw", 0, 1e-3)
        )
        gap = default["score"] - best_row(rows)["score"]
        for optimizer, changes in VARIANTS.items():
            best = best_row(rows, optimizer)
            base = sweep.grid_settings(optimizer, best["shrink"], best["lr"], profile.steps)
            base = base.changed(
                **{
                    name: card(optimizer).hyperparameters[name].default
                    for c in changes
                    for name in c
                    if name != "warmup"
                }
            )
            tried = [
                base.model_copy(update={"schedule": Schedule(**c)}) if "warmup" in c else base.changed(**c)
                for c in changes
            ]
            scores = []
            for seed in range(2 if profile.lanes > 1 else 1):
                trials = [Trial(settings=settings, steps=profile.steps, seed=seed) for settings in tried]
                cohorts = [trials] if profile.lanes > 1 else [[trial] for trial in trials]
                ran = (Cohort(trials=some, lanes=profile.lanes > 0, held_out_batches=64) for some in cohorts)
                scores.append(
                    [
                        o.score or np.inf
                        for c in ran
                        for o in run_cohort(sweep.SLOT, source, sweep.SEED, profile, c)
                    ]
                )
            means = np.mean(scores, 0)
            for change, mean in zip(changes[1:], means[1:], strict=True):
                gains[f"{optimizer} {change}"].append(max(-1, (means[0] - mean) / gap))
    print("Gap gained over the card's defaults, on", *workloads)
    for name, values in gains.items():
        print(f"{name:32} median {np.median(values):+.2f}  ", *(f"{value:+.2f}" for value in values))


if __name__ == "__main__":
    (variants if sys.argv[1:] == ["variants"] else rates)(DEVELOPMENT)
