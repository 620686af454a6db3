"""The survey's figures, drawn from our results into offline pages."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from optadvisor.catalog.priors import survey
from optadvisor.lab import cifar_values, tables
from optadvisor.lab.rosenbrock_values import Measured, Results
from optadvisor.report.charts import COLOURS, GREY, render, svg, valley

WIDTH = 11  # inches
PANELS_ACROSS = 5
PORTRAITS = 5
LOSS_WINDOW = (1e-12, 1e6)  # runs that reach numerical zero would flatten all the others


def rosenbrock_report(results: Results, measured: Mapping[str, Measured]) -> str:
    return render(
        "lab_rosenbrock.html.jinja",
        results=results,
        summary=tables.rosenbrock_summary(results),
        measured=measured,
        label=survey().label,
        areas=_areas(results),
        convergence=_convergence(results, measured),
        portraits=_portraits(results, measured),
        robustness=_robustness(results) if results.robustness else None,
    )


def cifar_report(results: cifar_values.Results, trainings: Mapping[str, cifar_values.Training]) -> str:
    rows = results.results
    bars: dict[str, Mapping[str, float | None]] = {
        "Test accuracy, %": {row.optimizer: row.accuracy and 100 * row.accuracy for row in rows},
        "AUC": {row.optimizer: row.auc for row in rows},
        "Update, ms": {row.optimizer: row.optimizer_ms for row in rows},
        "Optimizer state, MB": {row.optimizer: row.state_mb for row in rows},
    }
    figure, panels = _panels([row.optimizer for row in rows], "step", "training loss")
    curves = {name: _thinned(training.losses) for name, training in trainings.items()}
    for name, axes in panels.items():
        axes.plot(*curves[rows[0].optimizer], color=GREY, linewidth=0.8, alpha=0.5)
        axes.plot(*curves[name], color=COLOURS[0], linewidth=1.2)
        axes.set_ylim(0, 1.6 * trainings[name].losses[0])
    return render(
        "lab_cifar.html.jinja",
        results=results,
        summary=tables.cifar_summary(results),
        bars=_bars(bars, log=False),
        curves=svg(figure),
    )


def _thinned(losses: Sequence[float]) -> tuple[list[float], list[float]]:
    parts = np.array_split(np.arange(len(losses)), min(len(losses), 200))
    values = np.array(losses)
    return [part.mean() for part in parts], [values[part].mean() for part in parts]


def _panels(names: Sequence[str], across: str, up: str) -> tuple[Figure, dict[str, Axes]]:
    """A small plot for each optimizer, all on the same axes."""
    columns = min(len(names), PANELS_ACROSS)
    lines = math.ceil(len(names) / columns)
    figure = Figure(figsize=(min(WIDTH, 2 + 4 * columns), 1.4 + 1.8 * lines), layout="constrained")
    grid = figure.subplots(lines, columns, sharex=True, sharey=True, squeeze=False).flatten()
    for axes, name in zip(grid, names, strict=False):
        axes.set_title(name, fontsize=10)
        axes.tick_params(labelsize=8)
    for place in range(len(names), len(grid)):
        grid[place].remove()
        grid[place - columns].tick_params(labelbottom=True)
    figure.supxlabel(across, fontsize=10)
    figure.supylabel(up, fontsize=10)
    return figure, dict(zip(names, grid, strict=False))


def _bars(charts: Mapping[str, Mapping[str, float | None]], log: bool) -> Markup:
    """Charts side by side, each in the order that it is given."""
    most = max(map(len, charts.values()))
    figure = Figure(figsize=(min(WIDTH, 5 * len(charts)), 1 + 0.24 * most), layout="constrained")
    for axes, (title, values) in zip(
        figure.subplots(1, len(charts), squeeze=False)[0], charts.items(), strict=True
    ):
        known = [value for value in values.values() if value] or [1.0]
        left = min(known) / 1.5 if log else 0
        lengths = [(value or left) - left for value in values.values()]
        drawn = axes.barh(list(values), lengths, left=left, color=COLOURS[0], log=log)
        labels = ["diverged" if value is None else tables.figure(value) for value in values.values()]
        axes.bar_label(drawn, labels, padding=2, fontsize=8)
        right = left * (max(known) / left) ** 1.4 if log else 1.3 * max(known)
        axes.set(xlim=(left, right), ylim=(len(values) - 0.4, -0.6))
        axes.set_title(title, fontsize=10)
        axes.tick_params(labelsize=8.5, length=0)
        axes.xaxis.set_visible(False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    return svg(figure)


def _areas(results: Results) -> Markup:
    return _bars(
        {f"b = {b:g}": {row.optimizer: row.auc for row in results.ranked(b)} for b in results.b}, log=True
    )


def _robustness(results: Results) -> Markup:
    charts = {
        f"Transfer to b = {b:g}": {row.optimizer: row.transfer_ratio for row in results.ranked(b)}
        for b in results.b[:-1]
    }
    charts["lr spread"] = {entry.optimizer: entry.lr_spread for entry in results.robustness}
    ordered = {
        title: dict(sorted(values.items(), key=lambda item: item[1] or math.inf))
        for title, values in charts.items()
    }
    return _bars(ordered, log=True)


def _convergence(results: Results, measured: Mapping[str, Measured]) -> Markup:
    figure, panels = _panels(list(measured), "step", "mean loss")
    for name, axes in panels.items():
        axes.set_yscale("log")
        for b, drawing, colour in zip(results.b, measured[name].drawings, COLOURS, strict=False):
            losses, best = (
                np.clip(curve, *LOSS_WINDOW) for curve in (drawing.mean_loss, drawing.mean_best_loss)
            )
            axes.plot(drawing.steps, losses, color=colour, linewidth=1, label=f"b = {b:g}")
            axes.plot(drawing.steps, best, color=colour, linewidth=1, linestyle=":")
    handles = figure.axes[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=len(results.b), frameon=False)
    return svg(figure)


def _portraits(results: Results, measured: Mapping[str, Measured]) -> Markup:
    names = sorted(measured, key=lambda name: name not in survey().portrayed)[:PORTRAITS]
    figure = Figure(figsize=(min(WIDTH, 3.6 * len(results.b)), 2.6 * len(names)), layout="constrained")
    for line, name in zip(figure.subplots(len(names), len(results.b), squeeze=False), names, strict=True):
        for axes, row, drawing in zip(line, measured[name].rows, measured[name].drawings, strict=True):
            valley(axes, row.b)
            for path, colour in zip(drawing.paths, COLOURS, strict=False):
                x, y = np.clip(path, -100, 100).T
                axes.plot(x, y, "o-", color=colour, linewidth=0.8, markersize=4, markevery=[0])
            axes.set_title(f"{name}, b = {row.b:g}: {row.behavior}", fontsize=9)
            axes.tick_params(labelsize=8)
            axes.label_outer()
    return svg(figure)
