"""What one curve shows, in the light of all that was logged with it."""

from dataclasses import dataclass, replace

import numpy as np

from optadvisor.diagnose import innocent
from optadvisor.diagnose.causes import Cause, causes
from optadvisor.diagnose.curve import Curve
from optadvisor.diagnose.order import Rows
from optadvisor.diagnose.overfitting import Overfitting, overfitting
from optadvisor.evidence.behavior import CALM, Finding, classify, is_finite
from optadvisor.evidence.blocks import Floats
from optadvisor.evidence.jumps import jumps
from optadvisor.evidence.traits import Traits

NEGLIGIBLE = 0.01  # a movement of the loss, as a share of its value
_EXPLODED = 5  # times the first loss, which even a few points can show
_MOST_REMARKS = 3


@dataclass(frozen=True)
class Reading:
    finding: Finding
    judged: Floats  # the losses, less what is innocent
    remarks: tuple[Cause, ...] = ()
    treatment: str | None = None  # in the guide, where the behaviour's own does not fit
    overfitting: Overfitting | None = None


def read_curve(curve: Curve) -> Reading:
    reading = _of_finite(curve) if is_finite(curve.losses).all() else _of_broken(curve)
    reading = _with_the_start_in_mind(curve, reading)
    if reading.finding.behavior == "diverged":
        return reading
    held_out = curve.held_out
    if held_out is not None and not np.isfinite(held_out.values[-1]):
        since = np.flatnonzero(np.isfinite(held_out.values)).max(initial=-1) + 1
        remark = Cause(f"{held_out.column!r} is not finite from {curve.place(held_out.steps[since])} on.")
        return replace(reading, remarks=(*reading.remarks, remark), treatment="held-out-not-finite")
    if found := overfitting(curve):
        return replace(reading, overfitting=found, treatment="overfits")
    return reading


def _of_broken(curve: Curve) -> Reading:
    finding, finite = classify([curve.losses]), is_finite(curve.losses)
    point = int(finite.argmin())
    place = curve.place(curve.steps[point])
    remarks = causes(curve, point)
    if point and not finite[point:].any():
        evidence = (
            f"The loss is not finite from {place} on. Just before, it was {curve.losses[point - 1]:.3g}."
        )
        finding = Finding(behavior="diverged", evidence=evidence)
    elif finite.any():
        remarks.insert(0, Cause(f"The first loss that is not finite is at {place}."))
    return Reading(finding, curve.losses, tuple(remarks))


def _of_finite(curve: Curve) -> Reading:
    points, losses, remarks = np.arange(len(curve.losses)), curve.losses, []
    if (means := innocent.out_of_running_means(curve)) is not None:
        points, losses = means
        remarks.append(Cause("The log has each epoch's mean so far, so what each stretch adds was judged."))

    levelled, excused = losses.copy(), []
    for jump in jumps(losses):
        point = int(points[jump.point])
        place = curve.place(curve.steps[point])
        reach = point - int(points[max(jump.point - jump.reach, 0)])
        if change := innocent.excuse(curve, jump, point, reach):
            levelled[jump.point :] -= jump.after - jump.before
            rise = f"from {jump.before:.3g} to {jump.after:.3g}"
            excused.append(
                Cause(f"At {place} the loss steps up {rise} as {change}. That is not instability.")
            )
        elif jump.is_final and not innocent.follows_the_rate(curve, points, losses):
            evidence = (
                f"At {place} the loss jumps from {jump.before:.3g} to {jump.after:.3g}, and never "
                f"recovers: it ends at {losses[-1]:.3g}."
            )
            finding = Finding(behavior="diverged", evidence=evidence)
            return Reading(finding, losses, (*remarks, *causes(curve, point)))

    finding = classify([losses])
    if finding.too_few_points and not excused and losses[-1] > _EXPLODED * losses[0] > 0:
        evidence = f"The loss goes from {losses[0]:.3g} up to {losses[-1]:.3g}."
        finding = Finding(behavior="diverged", evidence=evidence)
    if excused:
        remarks += excused[:_MOST_REMARKS]
        if len(excused) > _MOST_REMARKS:
            remarks.append(Cause(f"So it does {len(excused) - _MOST_REMARKS:,} more times."))
        if finding.behavior != "asymptotic" and classify([levelled]).behavior in CALM:
            finding = _calm(losses)
    if finding.behavior not in CALM:
        if calm := _innocent_swings(curve, finding, points, losses):
            finding, remarks = _calm(losses), [*remarks, calm]
        elif (trouble := _trouble(finding, levelled)) is not None:
            point = int(points[trouble])
            what = "The largest spike is" if finding.behavior == "mixed" else "It is on its way up"
            remarks += [Cause(f"{what} at {curve.place(curve.steps[point])}."), *causes(curve, point)]
    return Reading(finding, levelled, tuple(remarks))


def _calm(losses: Floats) -> Finding:
    end = np.median(losses[-max(len(losses) // 10, 3) :])
    evidence = f"The loss goes from {losses[0]:.3g} to {end:.3g}, with no swing or spike that is unexplained."
    return Finding(behavior="asymptotic", evidence=evidence)


def _innocent_swings(curve: Curve, finding: Finding, points: Rows, losses: Floats) -> Cause | None:
    if finding.behavior == "oscillating" and (size := innocent.negligible_swing(losses)):
        return Cause(f"It keeps swinging by about {size:.2g}, which is negligible beside its fall.")
    if finding.behavior == "mixed" and innocent.only_wanders(losses):
        return Cause("It wanders as smoothed noise does, and no bump stands out from the others.")
    if innocent.follows_the_rate(curve, points, losses):
        return Cause("The loss rises and falls with the rate's cycles. That is not instability.")
    rest = innocent.without_epoch_pattern(curve) if len(points) == len(curve.losses) else None
    if rest is not None and classify([rest]).behavior == "asymptotic":
        return Cause("Its swings are the same in every epoch, so they come from the data, not the optimizer.")
    return None


def _trouble(finding: Finding, losses: Floats) -> int | None:
    """The point at which a spike is highest, or at which a blow-up is under way."""
    if finding.behavior == "mixed":
        return int(Traits([losses]).spikes.summit[0])
    if finding.behavior == "diverged":
        lowest = int(losses.argmin())
        above = (
            losses[lowest:] > losses[lowest] + min(np.ptp(losses[lowest:]), np.ptp(losses[: lowest + 1])) / 2
        )
        return lowest + int(above.argmax())
    return None


def _with_the_start_in_mind(curve: Curve, reading: Reading) -> Reading:
    """A loss that hardly moves is a fault early in a run, and is to be expected late in one."""
    losses = curve.losses
    # The classifier ignores the loss's zero, so only this can tell that all of its movement is negligible.
    if (
        is_finite(losses).all()
        and not reading.finding.too_few_points
        and np.ptp(losses) < NEGLIGIBLE * abs(losses[0])
    ):
        evidence = f"The loss moves by less than 1% of its value, from {losses[0]:.5g} to {losses[-1]:.5g}."
        reading = Reading(Finding(behavior="stalled", evidence=evidence), losses)
    if not curve.starts_late:
        return reading
    finding = reading.finding
    start = f"The log starts at {curve.place(curve.steps[0])}, so it does not show the early fall."
    if finding.behavior != "stalled" or finding.too_few_points:
        return replace(reading, remarks=(*reading.remarks, Cause(start)))
    finding = Finding(behavior="asymptotic", evidence=f"{start} {finding.evidence}")
    return replace(reading, finding=finding, treatment="level")
