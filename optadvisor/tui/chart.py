"""A `Plot` drawn in Braille dots, with its key."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Static
from textual_plot import HiResMode, NumericAxisFormatter, PlotWidget

from optadvisor.report.plots import Plot, around_minimum
from optadvisor.terminal.text import plain
from optadvisor.tui.frame import Words
from optadvisor.tui.themes import line_colour
from optadvisor.wording import rate

CONTOUR_COLOUR = "#6b7385"
UNBROKEN_SPACE = "\u2800"  # a Braille blank: lines break even at a no-break space
MOST_TICKS = 6


@dataclass
class _Ticks(NumericAxisFormatter):
    """The widget has no logarithmic axis, so it is given logarithms, and these labels undo them."""

    is_log: bool

    def get_ticks(self, min_: float, max_: float, max_ticks: int = MOST_TICKS) -> list[float]:
        if not self.is_log:
            return super().get_ticks(min_, max_, MOST_TICKS)
        decades = np.arange(np.floor(min_), max_ + 1)
        for within in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 5, 7)):
            ticks = [tick for tick in np.add.outer(decades, np.log10(within)).flat if min_ < tick < max_]
            if len(ticks) >= 3:
                break
        return ticks[:: len(ticks) // (MOST_TICKS + 1) + 1]

    def get_labels_for_ticks(self, ticks: Sequence[float]) -> list[str]:
        return [rate(10**tick) if self.is_log else f"{tick + 0:.5g}" for tick in ticks]

    def get_ticks_and_labels(
        self, min_: float, max_: float, max_ticks: int = MOST_TICKS
    ) -> tuple[list[float], list[str]]:
        ticks = [0 if abs(tick) < 1e-9 * (max_ - min_) else tick for tick in self.get_ticks(min_, max_)]
        return ticks, self.get_labels_for_ticks(ticks)


class _Axes(PlotWidget, can_focus=False, inherit_bindings=False):
    def on_mount(self) -> None:
        self.margin_top, self.margin_bottom, self.margin_left = 0, 1, 6


class Chart(Vertical):
    def __init__(self, *, id: str, classes: str = "") -> None:
        super().__init__(id=id, classes=f"panel {classes}")

    def compose(self) -> ComposeResult:
        yield _Axes(allow_pan_and_zoom=False)
        yield Static(Content.styled("Waiting for the first probe.", "dim"), classes="key")
        yield Words(classes="muted")

    def draw(self, plot: Plot) -> None:
        axes = self.query_one(_Axes)
        axes.clear()
        self.add_class("drawn")
        x_scale, y_scale = (np.log10 if is_log else np.asarray for is_log in (plot.is_by_rate, plot.log_y))
        across = x_scale([x for line in plot.lines for x, _ in line.points])
        left, right = (across.min() - 0.1, across.max() + 0.1) if plot.is_by_rate else (0, across.max() or 1)
        if plot.valley:
            left, right = around_minimum(across)
            _draw_valley(axes, plot.valley, left, right)
        for line in reversed(plot.lines):  # the first on top
            x, y = np.transpose(line.points)
            x, y = x_scale(x).clip(left, right), y_scale(y.clip(*plot.y_range))
            axes.plot(x, y, line_colour(line.colour), HiResMode.BRAILLE)
            if plot.is_by_rate or plot.valley:
                marked = slice(None if plot.is_by_rate else 1)
                axes.scatter(x[marked], y[marked], "•", line_colour(line.colour))
        if plot.valley:
            axes.scatter([1], [1], "*", "bold")
        y_ticks, (bottom, top) = _Ticks(plot.log_y), y_scale(plot.y_range)
        margin = 1 + max(map(len, y_ticks.get_ticks_and_labels(bottom, top)[1]), default=0)
        if margin > axes.margin_left:
            axes.margin_left = margin
            self.call_after_refresh(axes.refresh, layout=True)
        axes.set_x_formatter(_Ticks(plot.is_by_rate))
        axes.set_y_formatter(y_ticks)
        axes.set_xlimits(left, right)
        axes.set_ylimits(bottom, top)

        self.border_title = Content(plain(plot.title) + " (log scale)" * (plot.log_y and not plot.is_by_rate))
        colours = {plain(line.label): line_colour(line.colour) for line in plot.lines}
        keys = (Content.assemble((f"━━{UNBROKEN_SPACE}", colour), label) for label, colour in colours.items())
        self.query_one(".key", Static).update(Content("  ").join(keys))
        self.query_one(Words).say(plot.caption)


def _draw_valley(axes: PlotWidget, b: float, left: float, right: float) -> None:
    """Two contours. At height h, y is x² ± √((h − (1 − x)²) / b)."""
    x = np.linspace(left, right, 120)
    for height in (0.1 * b, 1.5 * b):
        inside = x[(1 - x) ** 2 <= height]
        for side in (1, -1):
            y = inside**2 + side * np.sqrt((height - (1 - inside) ** 2) / b)
            axes.scatter(inside, y, marker_style=CONTOUR_COLOUR, hires_mode=HiResMode.BRAILLE)
