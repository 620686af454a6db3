"""What the rate and the gradient norm were doing when a run went wrong."""

from dataclasses import dataclass

import numpy as np

from optadvisor.diagnose.curve import Curve, Track
from optadvisor.diagnose.innocent import rate_rise
from optadvisor.wording import rate

_SURGE = 3  # times the usual gradient norm


@dataclass(frozen=True)
class Cause:
    finding: str
    remedy: str = ""


def causes(curve: Curve, point: int) -> list[Cause]:
    """Of the spike or the blow-up at this point."""
    reach = max(len(curve.losses) // 100, 3)
    found = [
        curve.rate and _of_rate(curve, curve.rate, point, reach),
        curve.gradient_norm and _of_norm(curve, curve.gradient_norm, point, reach),
    ]
    found += [
        Cause(f"There, {change.what}.", "Look at the data that comes in there.")
        for change in curve.changes
        if 0 <= point - change.point <= reach
    ]
    if ((curve.resumed <= point) & (point <= curve.resumed + reach)).any():
        remedy = "Check that resuming restores the optimizer's state and the schedule."
        found.append(Cause("The run had just been resumed.", remedy))
    return [cause for cause in found if cause]


def _of_rate(curve: Curve, rates: Track, point: int, reach: int) -> Cause | None:
    so_far = rates.between(-np.inf, curve.steps[point])
    if len(so_far) < 2:
        return None
    changes = np.diff(so_far)
    if (changes >= 0).all() and (changes[-len(so_far) // 10 - 1 :] > 0).any() and (changes > 0).mean() > 0.5:
        return Cause(
            f"The warm-up had just taken the rate to {rate(so_far[-1])}.",
            f"Keep the peak rate under {rate(so_far[-1] / 2)}, or warm up for longer.",
        )
    if rise := rate_rise(curve, rates, point, reach):
        return Cause(f"There, {rise}.", "Raise the rate less there, or raise it gradually.")
    return None


def _of_norm(curve: Curve, norms: Track, point: int, reach: int) -> Cause | None:
    since = max(point - 2 * reach, 0)
    before = norms.between(curve.steps[since // 2], curve.steps[since])
    around = norms.between(curve.steps[since], curve.steps[min(point + 1, len(curve.steps) - 1)])
    before, around = before[np.isfinite(before)], around[~np.isnan(around)]
    if len(before) < 3 or not len(around) or not (usual := np.median(before)) > 0:
        return None
    if around.max() > max(_SURGE * usual, np.quantile(before, 0.95)):
        return Cause(
            f"The gradient norm, usually {usual:.3g}, reaches {around.max():.3g} there.",
            f"Clip the gradient norm at about {2 * usual:.2g}, twice its usual size.",
        )
    if np.isfinite(curve.losses[point]):
        return Cause(
            f"The gradient norm stays near its usual {usual:.3g}.",
            "Unless that norm is logged after clipping, suspect the batches there more than the optimizer.",
        )
    return Cause(
        f"The gradient norm gives no warning: it is near its usual {usual:.3g} until then.",
        "A NaN without warning points to an overflow or a bad batch: try bfloat16 or float32 there.",
    )
