"""Sets the measured Rosenbrock tables beside the survey's claims.

    python -m benchmarks.rosenbrock_claims [RESULTS.json ...]

The files are the output of `optadvisor bench rosenbrock --json`; the default is the two in knowledge/.
"""

import sys
from collections import Counter
from importlib.resources import files
from pathlib import Path
from statistics import median

from scipy.stats import spearmanr

from optadvisor.catalog.priors import survey
from optadvisor.lab.rosenbrock_values import Results, Row
from optadvisor.lab.tables import agreement, figure

ROBUST_TRANSFER = 1.12


def show_areas(results: Results, rows: dict[tuple[str, float], Row]) -> None:
    for b in results.b:
        print(f"  b = {b:g}:", ", ".join(f"{row.optimizer} {figure(row.auc)}" for row in results.ranked(b)))
    growth = {key: rows[key[0], 10 * key[1]].auc / row.auc for key, row in rows.items() if key[1] < 1000}
    (name, b), most = max(growth.items(), key=lambda item: item[1])
    print(
        f"  growth for each tenfold b: median {median(growth.values()):.1f}, "
        f"least {min(growth.values()):.1f}, most {most:.1f} ({name} from b = {b:g})"
    )
    print("  diverged runs:", {key: row.diverged for key, row in rows.items() if row.diverged})


def show_behavior(results: Results, rows: dict[tuple[str, float], Row]) -> None:
    print("  labels that agree: {} of {}".format(*agreement(results)))
    for label in ("asymptotic", "start-dependent", "oscillating", "mixed"):
        ours = Counter(row.behavior for key, row in rows.items() if survey().label(*key) == label)
        print(f"  the survey's {label}: {dict(ours.most_common())}")
    adam = [rows["adam", b] for b in results.b]
    print("  adam:", ", ".join(f"{row.behavior} (late rises {row.late_rises:.0%})" for row in adam))


def show_robustness(results: Results) -> None:
    worst = {entry.optimizer: entry.transfer_ratio or float("inf") for entry in results.robustness}
    for kind, names in (("robust", survey().robust), ("sensitive", survey().sensitive)):
        within = sum(worst[name] <= ROBUST_TRANSFER for name in names)
        ratios = ", ".join(f"{name} {worst[name]:.2f}" for name in sorted(names, key=worst.get))
        print(f"  the survey's {kind}: {within} of {len(names)} within 12%: {ratios}")
    correlation = spearmanr(list(worst.values()), [entry.lr_spread for entry in results.robustness]).statistic
    print(f"  rank correlation of transfer and lr spread: {correlation:.2f}")


def main() -> None:
    stored = [files("optadvisor.knowledge") / f"rosenbrock-{name}.json" for name in ("published", "text")]
    for file in [Path(argument) for argument in sys.argv[1:]] or stored:
        results = Results.model_validate_json(file.read_bytes())
        benchmarked = {
            field: [entry for entry in getattr(results, field) if entry.optimizer in survey().benchmarked]
            for field in ("results", "robustness")
        }
        results = results.model_copy(update=benchmarked)
        rows = {(row.optimizer, row.b): row for row in results.results}
        print(results.command)
        show_areas(results, rows)
        show_behavior(results, rows)
        show_robustness(results)


if __name__ == "__main__":
    main()
