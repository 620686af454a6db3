"""The report: a result's plots and terms, which the terminal also shows, and the page that holds them."""

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median, median_low
from typing import TYPE_CHECKING

from optadvisor.evidence.behavior import MEANINGS
from optadvisor.report.answer import Answer
from optadvisor.report.python import python_module
from optadvisor.report.settings import describe, loop_sentences
from optadvisor.report.summary import Row, headings, rows, sections
from optadvisor.verdict.recommendation import chosen
from optadvisor.verdict.result import Candidate, Points

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_LINES = 8
HUGE = 1e100  # sums and multiples of it stay finite
FARTHEST = 5  # from the origin, on the valley
LOG_FROM = 20  # the ratio of the highest value to the lowest from which an axis is logarithmic
NOT_COMPARABLE = "Its probes differ from the leader's, so its score and AUC do not compare."


@dataclass(frozen=True)
class Line:
    label: str
    points: Points
    colour: int | None  # a place in the palette; None for the baseline


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    lines: Sequence[Line]
    x_label: str
    y_label: str
    y_range: tuple[float, float]
    log_y: bool = False
    is_by_rate: bool = False  # a few marked points on a logarithmic x axis
    valley: float | None = None  # Rosenbrock's b, where the lines are paths on its valley


def is_comparable(entry: Candidate, advice: Answer) -> bool:
    """Whether it was measured at the leader's length, on as much of the data."""
    leader = rows(advice)[0].candidate
    if not (entry.probed and leader.probed) or entry.probe_steps != leader.probe_steps:
        return False
    # A confirmed leader's `probed` is its confirmation, while its evidence is from the finalists' probes.
    return (entry.finalist and leader.finalist) or entry.probed.data_fraction == leader.probed.data_fraction


def is_starred(row: Row, advice: Answer) -> bool:
    return row.candidate.status == "ok" and not is_comparable(row.candidate, advice)


def leader_settings(advice: Answer) -> str | None:
    """The settings of a leader that has not been confirmed, and so is not what the verdict names."""
    return describe(chosen(advice, advice.unconfirmed)) if advice.unconfirmed else None


def plots(advice: Answer) -> dict[str, Plot]:
    """Those that have something to show, of "curves", "rates" and "paths"."""
    shown = [row for row in rows(advice) if is_comparable(row.candidate, advice)]
    rivals = [row for row in shown if row.candidate != advice.baseline][:MOST_LINES]
    baseline = [row for row in shown if row.candidate == advice.baseline]
    coloured = [*enumerate(rivals), *((None, row) for row in baseline)]

    def lines(field: str) -> list[Line]:
        found = [Line(row.cells["optimizer"], getattr(row.candidate, field), at) for at, row in coloured]
        return [line for line in found if line.points]

    found = {}
    if curves := lines("curve"):
        caption = f"Each optimizer's best probe of {shown[0].candidate.probe_steps:,} steps."
        caption += " Your set-up's seed may differ." * bool(baseline)
        found["curves"] = curves_plot(curves, caption, is_noisy=not advice.profile.noiseless)
    if rates := [line for line in lines("rates") if line.colour is not None]:
        found["rates"] = _rates_plot(rates, advice)
    if advice.request.source.target == "rosenbrock" and (paths := lines("path")):
        b = _steepness(advice.request.source.arguments)
        caption = f"From each start towards the minimum at (1, 1), with b = {b:g}."
        y_range = around_minimum(y for line in paths for _, y in line.points)
        found["paths"] = Plot("Paths on the valley", caption, paths, "x", "y", y_range, valley=b)
    return found


def around_minimum(values: Iterable[float]) -> tuple[float, float]:
    """The range of one coordinate that holds the paths and the minimum, but not a path's flight."""
    near = [1.0, *(value for value in values if abs(value) < FARTHEST)]
    return min(near) - 0.3, max(near) + 0.3


def _smoothed(line: Line) -> Line:
    losses, reach = [loss for _, loss in line.points], len(line.points) // 30
    windows = (losses[max(at - reach, 0) : at + reach + 1] for at in range(len(losses)))
    steps = (step for step, _ in line.points)
    return replace(line, points=tuple(zip(steps, map(fmean, windows), strict=True)))


def curves_plot(lines: Sequence[Line], caption: str, *, is_noisy: bool) -> Plot:
    lines = [
        replace(line, points=tuple((step, max(-HUGE, min(loss, HUGE))) for step, loss in line.points))
        for line in lines
    ]
    if is_noisy:  # or the batches' noise would hide the differences
        lines, caption = [_smoothed(line) for line in lines], f"Smoothed. {caption}"
    start = median_low(line.points[0][1] for line in lines)  # one may explode from its first point
    y_range, is_log = _y_axis(lines, start)
    return Plot("Training loss", caption, lines, "step", "training loss", y_range, is_log)


def _rates_plot(lines: Sequence[Line], advice: Answer) -> Plot:
    scores = [score for line in lines for _, score in line.points]
    is_maximized = advice.profile.maximize
    typical = max(median(scores), *(min(score for _, score in line.points) for line in lines))
    y_range, is_log = _y_axis(lines, max(scores) if is_maximized else typical)
    return Plot(
        f"{advice.score_name.capitalize()} against learning rate",
        f"The probes' own rates. {'Higher' if is_maximized else 'Lower'} is better; flat is forgiving. "
        "A line may come from shorter probes than the table's.",
        lines,
        "learning rate",
        advice.score_name,
        y_range,
        is_log,
        is_by_rate=True,
    )


def _y_axis(lines: Sequence[Line], typical: float) -> tuple[tuple[float, float], bool]:
    """Its range, and whether it is logarithmic. What explodes far past `typical` runs off the top."""
    values = [y for line in lines for _, y in line.points]
    low, high = min(values), max(values)
    floor = min((value for value in values if value), default=0)  # a loss may fall all the way to zero
    if floor > 0 and (top := min(high, 100 * typical)) > LOG_FROM * floor:
        return (floor / 1.3, top * 1.3), True
    high = min(high, low + 4 * (typical - low)) if typical > low else high
    margin = max((high - low) / 20, abs(low) * 1e-4) or 1
    return (low - margin, high + margin), False


def _steepness(arguments: Sequence[str]) -> float:
    parser = argparse.ArgumentParser()
    parser.add_argument("--b", type=float, default=100.0)
    return float(parser.parse_known_args(arguments)[0].b)


def terms(advice: Answer | None = None) -> dict[str, str]:
    """The table's terms in plain words, with the behaviours that `advice` names, or with all."""
    if advice and advice.profile.own_score:
        better = "Higher" if advice.profile.maximize else "Lower"
        score = {advice.score_name: f"Your evaluate() at the end of a probe. {better} is better."}
    else:
        score = {"held-out loss": "The loss on data not trained on, at the end of a probe. It ranks first."}
    seen = {row.candidate.behavior for row in rows(advice)} if advice else set(MEANINGS)
    return {
        **score,
        "AUC": "The area under the training loss curve. Lower means that it got there sooner.",
        "safe lr range": "Robustness: how far the rate can move and do about as well. A decade is tenfold.",
        "probe": "A whole training run in small, with its own warm-up and decay, counted in steps.",
        "state": "The optimizer's memory, in multiples of the weights.",
        **({"*": NOT_COMPARABLE} if advice and any(is_starred(row, advice) for row in rows(advice)) else {}),
        "behaviour": "The class of the training loss curve's shape.",
        **{name: meaning for name, meaning in MEANINGS.items() if name in seen},
    }


def report_html(advice: Answer) -> str:
    from optadvisor.report.charts import render, svg  # matplotlib is slow to import

    table = [(row, is_starred(row, advice)) for row in rows(advice)]
    is_theirs = advice.recommendation.is_baseline  # that export only points at the user's file
    return render(
        "report.html.jinja",
        advice=advice,
        leader=leader_settings(advice),
        requirements=loop_sentences(advice.recommendation),
        sections=sections(advice),
        headings=headings(advice),
        table=table,
        not_comparable=NOT_COMPARABLE if any(starred for _, starred in table) else None,
        charts=[(plot, svg(_figure(plot))) for plot in plots(advice).values()],
        terms=terms(advice),
        code=None if is_theirs else python_module(advice, advice.recommendation),
    )


def _figure(plot: Plot) -> "Figure":
    from matplotlib.figure import Figure

    from optadvisor.report.charts import COLOURS, GREY, valley

    figure = Figure(figsize=(6, 4.6), layout="constrained")
    axes = figure.subplots()
    for place, line in enumerate(plot.lines):
        x, y = zip(*line.points, strict=True)
        axes.plot(
            x,
            y,
            "--" if line.colour is None else "-",
            color=GREY if line.colour is None else COLOURS[line.colour % len(COLOURS)],
            label=line.label,
            linewidth=2.2 if place == 0 else 1.3,
            marker="o" if plot.is_by_rate or plot.valley else "",
            markevery=[0] if plot.valley else None,
            markersize=4,
            zorder=3 if place == 0 else 2,
        )
    if plot.valley:
        valley(axes, plot.valley)
    else:
        axes.set(xscale="log" if plot.is_by_rate else "linear", yscale="log" if plot.log_y else "linear")
        axes.set(xlabel=plot.x_label, ylabel=plot.y_label, ylim=plot.y_range)
        axes.grid(color="#e8ecf2")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
