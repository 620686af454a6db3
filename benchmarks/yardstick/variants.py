"""What other hyperparameters gain over a card's defaults: the measurement behind `[settings]` in search.toml.

python -m benchmarks.yardstick.variants [WORKLOAD...]
"""

import sys
from collections import defaultdict

import numpy as np

from benchmarks.yardstick import model_file, sweep
from optadvisor.catalog.cards import card
from optadvisor.targets.source import find_source
from optadvisor.trials.values import Cohort, Schedule, Trial

WORKLOADS = (
    "housing_raw",
    "housing_few",
    "chorale_embeddings",
    "digits_autoencoder",
    "cifar_conv",
    "char_transformer",
)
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
    variants(sys.argv[1:] or WORKLOADS)
