"""The result's plots and its forecast, drawn for a page."""

from markupsafe import Markup
from matplotlib.figure import Figure

from optadvisor.report.charts import COLOURS, GREY, svg, valley
from optadvisor.report.picture import Picture
from optadvisor.report.plots import Plot


def _colour(place: int | None) -> str:
    return GREY if place is None else COLOURS[place % len(COLOURS)]


def plot_svg(plot: Plot) -> Markup:
    figure = Figure(figsize=(6, 4.6), layout="constrained")
    axes = figure.subplots()
    for place, line in enumerate(plot.lines):
        x, y = zip(*line.points, strict=True)
        axes.plot(
            x,
            y,
            "--" if line.colour is None else "-",
            color=_colour(line.colour),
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
    return svg(figure)


def forecast_svg(picture: Picture) -> Markup:
    bars = picture.bars
    figure = Figure(figsize=(8.5, 0.5 + 0.42 * len(bars)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(bars[-1].interval.score, color=GREY, linestyle=":", linewidth=1)
    for place, bar in enumerate(bars):
        colour, interval = _colour(bar.colour), bar.interval
        axes.hlines(place, interval.low, interval.high, color=colour, linewidth=9, alpha=0.35)
        axes.plot(interval.score, place, "o", color=colour)
    axes.set(xscale="log" if picture.is_log else "linear", ylim=(len(bars) - 0.5, -0.5))
    axes.set_yticks(range(len(bars)), [bar.label for bar in bars])
    beside = axes.secondary_yaxis("right")
    odds = [f" (chance better: {bar.chance_better})" * bool(bar.chance_better) for bar in bars]
    beside.set_yticks(range(len(bars)), [bar.score + said for bar, said in zip(bars, odds, strict=True)])
    for side in (axes, beside):
        side.tick_params(axis="y", length=0)
        side.spines[["top", "right", "left"]].set_visible(False)
    return svg(figure)
