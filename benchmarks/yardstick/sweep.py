"""Sweep 96 settings on each workload: at full length, at shorter lengths and as scale models.

python -m benchmarks.yardstick.sweep [WORKLOAD...]

Rows are appended to benchmarks/tables/ as they are measured, and a second call goes on from there.
"""

import csv
import sys
from itertools import product

import numpy as np

from benchmarks.yardstick import BENCHMARKS, WORKLOADS, model_file
from optadvisor.catalog.cards import card
from optadvisor.slot import Slot
from optadvisor.targets.source import find_source
from optadvisor.trials.values import Cohort, Schedule, Settings, Trial

SEED = 1000
WEAK_DECAY = 0.01
# A strong decay is stated as lr × decay × steps, so that it is as strong at every rate. 0 is the weak one.
SETUPS = [
    *product(("adamw", "muon", "soap"), (0, 4, 24)),
    *product(("schedule-free-adamw", "nag", "lamb"), (0,)),
]
LOWEST_RATE = {"adamw": 1.6e-4, "nag": 1e-3, "lamb": 1e-3}
# (share of the steps, share of the data)
FIDELITIES = [(1, 1), (1 / 4, 1), (1 / 8, 1), (1 / 32, 1), (1 / 4, 1 / 4), (1 / 8, 1 / 8)]
COLUMNS = ("length", "data", "optimizer", "shrink", "lr", "score", "train_loss", "mean_loss")
SLOT = Slot("cpu", lambda note: None)


def rates(optimizer):
    return [float(f"{LOWEST_RATE.get(optimizer, 4e-4) * 2.5**power:.3g}") for power in range(8)]


def grid_settings(optimizer, shrink, lr, real_steps, data=1):
    known = card(optimizer)
    weak = WEAK_DECAY / 100 if known.decay == "coupled" else WEAK_DECAY
    decay = shrink / (lr * real_steps) if shrink else weak
    return Settings(
        optimizer=optimizer,
        hyperparameters={"lr": lr, "weight_decay": decay / data, **known.probe.settings},
        schedule=Schedule(shape="constant", warmup=0) if known.capabilities.needs_no_schedule else Schedule(),
    )


def table_path(workload):
    return BENCHMARKS / "tables" / f"{workload}.csv"


def read_table(workload):
    if not table_path(workload).exists():
        return []
    with table_path(workload).open() as file:
        rows = list(csv.DictReader(file))
    return [
        {name: text if name == "optimizer" else float(text) for name, text in row.items()} for row in rows
    ]


def sweep(workload):
    from optadvisor.trials.inspection import inspect_workload
    from optadvisor.trials.loop import run_cohort

    source = find_source(model_file(workload))
    profile = inspect_workload(SLOT, source, SEED)
    profile_path = table_path(workload).with_suffix(".json")
    profile_path.write_text(profile.model_dump_json() + "\n")
    done = {tuple(row[name] for name in COLUMNS[:5]) for row in read_table(workload)}
    with table_path(workload).open("a", newline="", buffering=1) as file:
        table = csv.writer(file, lineterminator="\n")
        if not file.tell():
            table.writerow(COLUMNS)
        for length, data in FIDELITIES:
            points = [(name, shrink, lr) for name, shrink in SETUPS for lr in rates(name)]
            points = [point for point in points if (length, data, *point) not in done]
            width = 12 if profile.lanes > 1 else 1
            for start in range(0, len(points), width):
                some = points[start : start + width]
                trials = [
                    Trial(
                        settings=grid_settings(*point, profile.steps, data),
                        steps=round(length * profile.steps),
                        data_fraction=data,
                        seed=SEED,
                    )
                    for point in some
                ]
                cohort = Cohort(
                    trials=trials, lanes=profile.lanes > 0, held_out_batches=16 if length < 0.1 else 64
                )
                for point, outcome in zip(some, run_cohort(SLOT, source, SEED, profile, cohort), strict=True):
                    assert outcome.status != "failed", outcome.reason
                    losses = outcome.losses
                    measured = (outcome.score, np.mean(losses[-len(losses) // 10 :]), np.mean(losses))
                    measured = measured if outcome.status == "ok" else [np.inf] * 3
                    table.writerow([length, data, *point, *(f"{value:.6g}" for value in measured)])
            print(workload, length, data, flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or WORKLOADS:
        sweep(name)
