"""Forecast scores as text, with the digits that their intervals can bear."""

import math

from optadvisor.verdict.result import Findings, Interval
from optadvisor.wording import figure

FEWEST_DIGITS, MOST_DIGITS = 2, 6
STEPS_IN_A_RANGE = 5  # of the last digit, so that rounding hides little of an interval


def digits(findings: Findings) -> int:
    """One number for the whole result, so that a figure reads the same wherever it is shown."""
    options = filter(None, (*findings.options, findings.challenger))
    forecasts = [findings.forecast, *(option.forecast for option in options)]
    intervals = [part for forecast in forecasts if forecast for part in (forecast, forecast.baseline)]
    needed = max(map(_needed, intervals), default=3)
    scores = {interval.score for interval in intervals}
    do_blur = len({figure(score, needed) for score in scores}) < len(scores)
    return min(needed + (do_blur and needed == FEWEST_DIGITS), MOST_DIGITS)


def _needed(interval: Interval) -> int:
    width, size = interval.high - interval.low, abs(interval.score)
    if not (0 < width < math.inf and 0 < size < math.inf):
        return FEWEST_DIGITS
    last_place = math.floor(math.log10(width / STEPS_IN_A_RANGE))
    return max(FEWEST_DIGITS, math.floor(math.log10(size)) - last_place + 1)


def span(interval: Interval, digits: int) -> str:
    return f"{figure(interval.low, digits)} to {figure(interval.high, digits)}"


def ranged(interval: Interval, digits: int) -> str:
    """Such as "0.41 (0.39 to 0.44)"."""
    return f"{figure(interval.score, digits)} ({span(interval, digits)})"
