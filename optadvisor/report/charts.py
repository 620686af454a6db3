"""What the offline reports share: inline charts, the page's templates and Rosenbrock's valley."""

import io
import re
from functools import cache
from typing import Any

import matplotlib
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogFormatterMathtext, LogLocator, NullFormatter

from optadvisor.wording import rate

COLOURS = ("#2563eb", "#ea580c", "#16a34a", "#9333ea", "#db2777", "#0891b2", "#a16207", "#65a30d")
GREY = "#64748b"
_SVG: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "optadvisor",
    "text.parse_math": False,
    "text.usetex": False,
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def svg(figure: Figure) -> Markup:
    """The figure as an element for a page. Every label is drawn as it is written, dollar signs included."""
    for axes in figure.axes:
        _plain_log_ticks(axes)
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    buffer = io.StringIO()
    with matplotlib.rc_context(_SVG):
        figure.savefig(buffer, format="svg", metadata=_NO_METADATA)
    drawing = buffer.getvalue()
    # Group ids repeat in every figure. The ids that are referred to are hashes of what they name.
    return Markup(re.sub(r'<g id="[^"]*"', "<g", drawing[drawing.index("<svg") :]))


def _plain_log_ticks(axes: Axes) -> None:
    """The stock labels of a log axis are mathtext."""
    for axis in (axes.xaxis, axes.yaxis):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            low, high = sorted(axis.get_view_interval())
            if axis.get_scale() == "log" and high < 100 * low:
                axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(FuncFormatter(lambda value, _: rate(value)))
        if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
            axis.set_minor_formatter(NullFormatter())


def valley(axes: Axes, b: float) -> None:
    """Draw the contours of (1 − x)² + b (y − x²)², and a star at its minimum."""
    x, y = np.meshgrid(np.linspace(-2.2, 2.2, 160), np.linspace(-2.2, 3.2, 160))
    height = np.log10(1 + (1 - x) ** 2 + b * (y - x**2) ** 2)
    axes.contour(x, y, height, levels=9, colors="#cbd5e1", linewidths=0.7, zorder=0)
    axes.plot(1, 1, "*", color="black", markersize=10, zorder=5)
    axes.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()), xlabel="x", ylabel="y")


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("optadvisor.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(template_name: str, **context: object) -> str:
    """Fill in a file of `templates/`. Everything but `Markup` is escaped."""
    return _templates().get_template(template_name).render(context)
