"""Whether an optimizer earns a place among those that race unasked.

    python -m benchmarks.newcomer ademamix [WORKLOAD...]

On each development workload of the yardstick it trains at full length, with the decay that suits AdamW, over
rates until the best has a worse one on each side. The best set-ups of the stored sweep are trained again
beside it. It earns a place if it beats them all, by more than 1% of the score, on some workload.
"""

import sys

from benchmarks.yardstick import DEVELOPMENT, model_file
from benchmarks.yardstick.sweep import RATE_STEP, SEED, SLOT, grid_settings, read_table
from optadvisor.targets.source import find_source
from optadvisor.trials.inspection import inspect_workload
from optadvisor.trials.loop import run_cohort
from optadvisor.trials.values import Cohort, Trial

MOST_RATES = 8


def compare(optimizer, workload):
    """The scores of the newcomer, of AdamW and of the sweep's best, with the name of that one."""
    rows = sorted(
        (r for r in read_table(workload) if r["length"] == r["data"] == 1), key=lambda r: r["score"]
    )
    adamw, best = next(row for row in rows if row["optimizer"] == "adamw"), rows[0]
    source = find_source(model_file(workload))
    profile = inspect_workload(SLOT, source, SEED)

    def score(optimizer, shrink, lr, **_):
        trial = Trial(
            settings=grid_settings(optimizer, shrink, lr, profile.steps), steps=profile.steps, seed=SEED
        )
        cohort = Cohort(trials=[trial], lanes=profile.lanes > 0, held_out_batches=64)
        (outcome,) = run_cohort(SLOT, source, SEED, profile, cohort)
        return outcome.score if outcome.status == "ok" else float("inf")

    scores, centre = {}, 0
    while (new := {centre - 1, centre, centre + 1} - scores.keys()) and len(scores) < MOST_RATES:
        scores |= {power: score(optimizer, adamw["shrink"], adamw["lr"] * RATE_STEP**power) for power in new}
        centre = min(scores, key=scores.get)
    return scores[centre], score(**adamw), score(**best), best["optimizer"]


def main(optimizer, *workloads):
    print(f"| workload | {optimizer} | adamw | the sweep's best |\n|---|--:|--:|--:|")
    wins = []
    for workload in workloads or filter(read_table, DEVELOPMENT):
        new, adamw, best, name = compare(optimizer, workload)
        print(f"| {workload} | {new:.4g} | {adamw:.4g} | {best:.4g} ({name}) |", flush=True)
        wins += [workload] if new < (lowest := min(adamw, best)) - 0.01 * abs(lowest) else []
    print(f"\nIt leads by more than 1% on: {', '.join(wins) or 'none'}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
