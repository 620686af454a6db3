"""Sets the measured Rosenbrock tables beside reference values and beside the survey's claims.

    python -m benchmarks.rosenbrock_claims [RESULTS.json ...]

The files are the output of `optadvisor bench rosenbrock --json`; the default is the two in knowledge/.
The exit code is 1 if a reference value is missed.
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

# Mean AUC at b = 1, 100 and 1000 after 500 TPE trials, from a separate implementation.
REFERENCES = {
    "published": {"adagrad": (3.52, 286, 2563), "rmsprop": (3.52, 287, 2569), "adam": (10.9, 887, 8069)},
    "text": {"adagrad": (16.4, 1354, 7679), "rmsprop": (16.3, 1316, 7677), "adam": (19.7, 1161, 10204)},
}
TOLERANCE = 0.1
ROBUST_TRANSFER = 1.12


def meets_references(protocol: str, rows: dict[tuple[str, float], Row]) -> bool:
    errors = []
    for name, references in REFERENCES[protocol].items():
        pairs = [(rows[name, b].auc, value) for b, value in zip((1, 100, 1000), references, strict=True)]
        errors += [abs(ours / value - 1) for ours, value in pairs]
        print(f"  {name}:", ", ".join(f"{figure(ours)} ({figure(value)})" for ours, value in pairs))
    print(f"  furthest from its reference: {max(errors):.1%}")
    return max(errors) <= TOLERANCE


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
    stored = [files("optadvisor.knowledge") / f"rosenbrock-{name}.json" for name in REFERENCES]
    met = []
    for file in [Path(argument) for argument in sys.argv[1:]] or stored:
        results = Results.model_validate_json(file.read_bytes())
        benchmarked = {
            field: [entry for entry in getattr(results, field) if entry.optimizer in survey().benchmarked]
            for field in ("results", "robustness")
        }
        results = results.model_copy(update=benchmarked)
        rows = {(row.optimizer, row.b): row for row in results.results}
        print(results.command)
        met.append(meets_references(results.protocol, rows))
        show_areas(results, rows)
        show_behavior(results, rows)
        show_robustness(results)
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
