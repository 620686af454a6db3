"""A result's plots as values, which the terminal, the app and the report each draw."""

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median, median_low

from optadvisor.report.tables import Length, by_length, is_doubled, label, length_words, probe_label, raced
from optadvisor.verdict.result import Candidate, Findings, Points
from optadvisor.wording import capital

MOST_LINES = 8
SMOOTHED_FROM = 30  # points; each further 30 widen the window by one on either side
HUGE = 1e100  # sums and multiples of it stay finite
FARTHEST = 5  # from the origin, on the valley
LOG_FROM = 20  # the ratio of the highest value to the lowest from which an axis is logarithmic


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


def plots(advice: Findings) -> dict[str, Plot]:
    """Those that have something to show, of "curves", "rates" and "paths". Each holds one length of probe."""
    if not (groups := by_length(advice)):
        return {}
    length, alike = max(groups.items(), key=lambda group: _can_be_compared(group[1]))
    places = colours(advice)

    def lines(field: str, entries: Iterable[Candidate]) -> list[Line]:
        named = ((probe_label(one, advice), getattr(one, field)) for one in entries)
        return [Line(name, points, places[name]) for name, points in named if points and name in places]

    found = {}
    if curves := lines("curve", alike):
        caption = f"Each optimizer's best probe of {length_words(length)}."
        found["curves"] = curves_plot(curves, caption, is_noisy=not advice.profile.noiseless)
    swept = [one for one in raced(advice) if one.rates and not is_doubled(one, advice)]
    if swept:
        tried: dict[Length | None, list[Candidate]] = {}
        for one in swept:
            tried.setdefault(
                (one.rates_at.steps, one.rates_at.data_fraction) if one.rates_at else None, []
            ).append(one)
        at, entries = max(tried.items(), key=lambda group: _worth(group[1], swept[0]))
        if any(len(one.rates) > 1 for one in entries) and (rates := lines("rates", entries)):
            found["rates"] = _rates_plot(rates, at, advice)
    if advice.request.source.target == "rosenbrock" and (paths := lines("path", alike)):
        b = _steepness(advice.request.source.arguments)
        caption = f"From each start towards the minimum at (1, 1), with b = {b:g}."
        y_range = around_minimum(y for line in paths for _, y in line.points)
        found["paths"] = Plot("Paths on the valley", caption, paths, "x", "y", y_range, valley=b)
    return found


def _can_be_compared(entries: Sequence[Candidate]) -> bool:
    return sum(one.status == "ok" for one in entries) > 1


def _worth(entries: Sequence[Candidate], leader: Candidate) -> tuple[bool, int]:
    """Of a plot of their rates: whether it has a line for the leader, and how many segments it has."""
    return leader in entries and len(leader.rates) > 1, sum(len(one.rates) - 1 for one in entries)


def colours(advice: Findings) -> dict[str, int | None]:
    """By label, so that a candidate has one colour in every plot and table."""
    rivals = [one for one in raced(advice) if one != advice.baseline][:MOST_LINES]
    theirs = dict.fromkeys((advice.baseline.name, label(advice.baseline, advice)))
    return theirs | {
        name: place for place, one in enumerate(rivals) for name in (one.name, label(one, advice))
    }


def around_minimum(values: Iterable[float]) -> tuple[float, float]:
    """The range of one coordinate that holds the paths and the minimum, but not a path's flight."""
    near = [1.0, *(value for value in values if abs(value) < FARTHEST)]
    return min(near) - 0.3, max(near) + 0.3


def _smoothed(line: Line) -> Line:
    losses, reach = [loss for _, loss in line.points], len(line.points) // SMOOTHED_FROM
    windows = (losses[max(at - reach, 0) : at + reach + 1] for at in range(len(losses)))
    steps = (step for step, _ in line.points)
    return replace(line, points=tuple(zip(steps, map(fmean, windows), strict=True)))


def curves_plot(lines: Sequence[Line], caption: str, *, is_noisy: bool) -> Plot:
    lines = [
        replace(line, points=tuple((step, max(-HUGE, min(loss, HUGE))) for step, loss in line.points))
        for line in lines
    ]
    # Or the batches' noise would hide the differences.
    if is_noisy and any(len(line.points) >= SMOOTHED_FROM for line in lines):
        lines, caption = [_smoothed(line) for line in lines], f"Smoothed. {caption}"
    start = median_low(line.points[0][1] for line in lines)  # one may explode from its first point
    y_range, is_log = _y_axis(lines, start)
    return Plot("Training loss", caption, lines, "step", "training loss", y_range, is_log)


def _rates_plot(lines: Sequence[Line], length: Length | None, advice: Findings) -> Plot:
    scores = [score for line in lines for _, score in line.points]
    is_maximized = advice.profile.maximize
    typical = max(median(scores), *(min(score for _, score in line.points) for line in lines))
    y_range, is_log = _y_axis(lines, max(scores) if is_maximized else typical)
    probes = (
        f"Probes of {length_words(length)}." if length else "The lines may be of probes of different lengths."
    )
    return Plot(
        f"{capital(advice.score_name)} against learning rate",
        f"{probes} {'Higher' if is_maximized else 'Lower'} is better; flat is forgiving.",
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
