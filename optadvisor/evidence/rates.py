"""What a few scores at different learning rates say: where the best rate is, and how wide it is."""

import math
from collections.abc import Iterable

Point = tuple[float, float]  # a rate, and its score: lower is better, infinite if it diverged


def by_rate(points: Iterable[Point]) -> list[Point]:
    """Each rate's best score, in order of rate."""
    return sorted(dict(sorted(points, reverse=True)).items())


def _best(points: list[Point]) -> int:
    return min(range(len(points)), key=lambda index: points[index][1])


def open_side(points: Iterable[Point]) -> int:
    """-1 or 1 if the best rate is the lowest or the highest that was tried, else 0."""
    ordered = by_rate(points)
    best = _best(ordered)
    return -1 if best == 0 else 1 if best == len(ordered) - 1 else 0


def fitted_rate(points: Iterable[Point]) -> float:
    """The lowest point of a parabola in log rate, through the best point and its neighbours."""
    ordered = by_rate(points)
    best = _best(ordered)
    if open_side(ordered):
        return ordered[best][0]
    (low, left), (rate, middle), (high, right) = ordered[best - 1 : best + 2]
    below, above = math.log(rate / low), math.log(high / rate)
    fall, rise = (left - middle) / below, (right - middle) / above
    if fall + rise == 0:
        return rate
    # A cliff is no parabola, so the steeper side counts for at most four times the other.
    share = 0.2 if math.isinf(rise) else 0.8 if math.isinf(fall) else min(max(fall / (fall + rise), 0.2), 0.8)
    return rate * math.exp((share * above - (1 - share) * below) / 2)


def safe_range(points: Iterable[Point], tolerance: float) -> tuple[float, float]:
    """How far below and above the best rate, as factors, the score stays within `tolerance` of its best.

    It never reaches past the rates that were tried.
    """
    ordered = by_rate(points)
    best = _best(ordered)
    rate, score = ordered[best]

    def reach(outward: list[Point]) -> float:
        inner, inner_excess = rate, 0.0
        for outer, outer_score in outward:
            excess = math.sqrt(outer_score - score)  # a parabola is a straight line in this
            if excess > math.sqrt(tolerance):
                return float(
                    inner
                    * (outer / inner) ** ((math.sqrt(tolerance) - inner_excess) / (excess - inner_excess))
                )
            inner, inner_excess = outer, excess
        return inner

    return reach(ordered[:best][::-1]) / rate, reach(ordered[best + 1 :]) / rate
