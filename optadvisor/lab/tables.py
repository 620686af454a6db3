"""The experiments' results as words and tables, the same in the terminal and in the reports."""

import math
from dataclasses import dataclass

from optadvisor.catalog.cards import card
from optadvisor.catalog.priors import survey
from optadvisor.lab import cifar_values, rosenbrock_values
from optadvisor.wording import duration, rate


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[list[str]]  # the first holds the headings


@dataclass(frozen=True)
class Summary:
    title: str
    tables: list[Table]
    notes: list[str]


def figure(value: float | None) -> str:
    """Three digits, or all that a whole number has."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if 100 <= value < 1e6 else f"{value:.3g}"


def agreement(results: rosenbrock_values.Results) -> tuple[int, int]:
    """How many of the survey's labels the classifier gives too, and how many it was compared with."""
    pairs = [(row.behavior, survey().label(row.optimizer, row.b)) for row in results.results]
    return sum(ours == theirs for ours, theirs in pairs), sum(theirs is not None for _, theirs in pairs)


def rosenbrock_summary(results: rosenbrock_values.Results) -> Summary:
    tables = [_at_difficulty(results, b) for b in results.b]
    notes = [
        "AUC and the losses are means over the final runs. They leave out the diverged runs: those whose "
        "mean loss is above that of the worst start, or is not finite."
    ]
    if results.robustness:
        ordered = sorted(results.robustness, key=lambda entry: entry.transfer_ratio or math.inf)
        rows = [[entry.optimizer, figure(entry.transfer_ratio), figure(entry.lr_spread)] for entry in ordered]
        tables.append(Table("Robustness", [["optimizer", "worst transfer", "lr spread"], *rows]))
        notes.append(
            f"Transfer is the AUC under the settings tuned for b = {results.b[-1]:g}, over the AUC "
            "under those tuned for this b. The lr spread is the highest tuned rate over the lowest. "
            "For both, 1 is robust."
        )
    agreed, labelled = agreement(results)
    if labelled:
        notes.append(f"The behaviour equals the survey's own label in {agreed} of {labelled} cases.")
    notes += [
        f"{card(name).name} has no matrix to work on here, so its rows show only its fallback rule."
        for name in results.fallbacks
    ]
    title = (
        f"Protocol '{results.protocol}': {results.trials:,} TPE trials of {results.starts:,} starts, then "
        f"{results.final_starts:,} final runs, each of {results.steps:,} steps. Seed {results.seed}."
    )
    return Summary(title, tables, notes)


def _at_difficulty(results: rosenbrock_values.Results, b: float) -> Table:
    rows = [["optimizer", "AUC", "best loss", "final loss", "behaviour", "diverged", "lr", "transfer"]]
    for row in results.ranked(b):
        losses = map(figure, (row.auc, row.best_loss, row.final_loss))
        lr, transfer = rate(row.hyperparameters["lr"]), figure(row.transfer_ratio)
        rows.append([row.optimizer, *losses, row.behavior, f"{row.diverged:,}", lr, transfer])
    return Table(f"b = {b:g}", [row[:-1] for row in rows] if b == results.b[-1] else rows)


def cifar_summary(results: cifar_values.Results) -> Summary:
    rows = [["optimizer", "accuracy", "AUC", "behaviour", "ms/step", "ms/update", "state"]]
    for row in results.results:
        accuracy = "-" if row.accuracy is None else f"{row.accuracy:.1%}"
        times = map(figure, (row.step_ms, row.optimizer_ms))
        state = f"{row.state_mb:.0f} MB ({row.state_size:.1f}x)"
        rows.append([row.optimizer, accuracy, figure(row.auc), row.behavior, *times, state])
    title = (
        f"{'Reduced' if results.reduced else 'Full'} protocol: {results.sizes.describe()} "
        f"({results.steps:,} steps), on {results.device}. {duration(results.seconds)} in all. "
        f"Seed {results.seed}."
    )
    meaning = (
        "AUC is the sum of the training losses. A step is the forward pass, the backward pass and the "
        "update. State is the optimizer's memory, and its multiple of the weights."
    )
    return Summary(title, [Table("ResNet-18 on CIFAR-10", rows)], [*results.notes, meaning])
