"""Loss curves as text, for any Rich console or Textual widget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, pairwise

import numpy as np
from plotille import Canvas
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from optadvisor.evidence.blocks import Floats

COLOURS = ("cyan", "magenta", "green", "yellow", "blue", "red")
_LABEL_WIDTH = 9
_BLANK = "\u2800"  # a Braille cell without dots


@dataclass(frozen=True)
class _Line:
    name: str
    colour: str
    steps: Floats
    losses: Floats
    last_step: float  # finite or not


@dataclass(frozen=True)
class LossPlot:
    lines: list[_Line]
    width: int
    height: int
    smooth: bool

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        drawn = [line for line in self.lines if len(line.losses)]
        if not drawn:
            yield Text("No finite loss to plot.", style="dim")
            return
        width = min(self.width, options.max_width)
        columns, rows = max(width - _LABEL_WIDTH - 1, 4), max(self.height - 2, 2)
        first, last = min(line.steps[0] for line in drawn), max(line.last_step for line in drawn)
        traces = [self._trace(line, first, last, 2 * columns) for line in drawn]
        low, high = _range([losses for _, losses in traces], headroom=1.5 if self.smooth else 1000)
        logarithmic = low > 0 and high > 100 * low
        scaled = np.log10 if logarithmic else np.asarray

        cells = [[(" ", "")] * columns for _ in range(rows)]
        for line, (dots, losses) in reversed(list(zip(drawn, traces, strict=True))):  # the first on top
            share = (scaled(np.minimum(losses, high)) - scaled(low)) / (scaled(high) - scaled(low))
            for row, text in enumerate(_braille(dots, share * (4 * rows - 1), columns, rows)):
                for column, mark in enumerate(text):
                    if mark != _BLANK:
                        cells[row][column] = ("*" if options.ascii_only else mark, line.colour)

        side, corner, floor = "|+-" if options.ascii_only else "│└─"
        levels = (np.geomspace if logarithmic else np.linspace)(high, low, rows)
        digits = next((digits for digits in (3, 4, 5) if f"{low:.{digits}g}" != f"{high:.{digits}g}"), 3)
        for row, level in enumerate(levels):
            label = f"{level:.{digits}g}" if row in (0, rows // 2, rows - 1) else ""
            yield Text.assemble((f"{label:>{_LABEL_WIDTH}}{side}", "dim"), *cells[row], no_wrap=True)
        yield Text(f"{corner:>{_LABEL_WIDTH + 1}}{floor * columns}", style="dim", no_wrap=True)
        left, right = f"{first:,.0f}", f"{last:,.0f}"
        title = ("loss, log scale" if logarithmic else "loss").center(columns - len(left) - len(right))
        yield Text(f"{'':{_LABEL_WIDTH + 1}}{left}{title}{right}", style="dim", no_wrap=True)
        if len(self.lines) > 1:
            keys = [Text.assemble((floor * 2, line.colour), f" {line.name}") for line in self.lines]
            yield from Text("  ").join(keys).wrap(console, width)

    def _trace(self, line: _Line, first: float, last: float, dots: int) -> tuple[Floats, Floats]:
        """One loss for each column of dots, or its lowest and highest there, so that no spike is lost."""
        column = ((line.steps - first) / max(last - first, 1) * (dots - 1)).round()
        columns, starts, counts = np.unique(column, return_index=True, return_counts=True)
        if self.smooth:
            return columns, np.add.reduceat(line.losses, starts) / counts
        extremes = [pick.reduceat(line.losses, starts) for pick in (np.maximum, np.minimum)]
        return columns.repeat(2), np.column_stack(extremes).ravel()


def loss_plot(
    curves: Mapping[str, Sequence[float]],
    width: int = 80,
    height: int = 14,
    *,
    steps: Mapping[str, Sequence[float]] | None = None,
    smooth: bool = True,
) -> LossPlot:
    """A plot of `height` lines, and below it a key if there are several curves.

    `smooth` averages the losses that share a column; otherwise their whole range is drawn.
    """
    lines = []
    for (name, curve), colour in zip(curves.items(), cycle(COLOURS)):
        losses = np.asarray(curve, dtype=np.float64)
        places = np.asarray(steps[name] if steps else np.arange(len(losses)), dtype=np.float64)
        finite = np.abs(losses) < 1e100
        label = name if finite[-1:].all() else f"{name} (not finite at the end)"
        lines.append(_Line(label, colour, places[finite], losses[finite], places.max(initial=0)))
    return LossPlot(lines, width, height, smooth)


def _range(traces: list[Floats], headroom: float) -> tuple[float, float]:
    """A curve that explodes runs along the top edge, instead of flattening everything else."""
    low, high = min(trace.min() for trace in traces), max(trace.max() for trace in traces)
    start = max(trace[0] for trace in traces)
    if start > low:
        high = min(high, low + headroom * (start - low))
    margin = 0 if high - low > 1e-12 * abs(low) else max(abs(low) / 10, 1e-3)
    return low - margin, high + margin


def _braille(across: Floats, up: Floats, columns: int, rows: int) -> list[str]:
    canvas = Canvas(columns, rows, xmax=2 * columns, ymax=4 * rows)
    dots = list(zip(across.tolist(), up.round().tolist(), strict=True))
    for start, end in pairwise([dots[0], *dots]):
        canvas.line(*start, *end)
    return str(canvas.plot()).splitlines()
