"""The behaviour classes of the survey's section 4.5, decided by measurement. See docs/diagnose.md."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from optadvisor.evidence.batch_noise import without_shared_noise
from optadvisor.evidence.blocks import Flags, Floats
from optadvisor.evidence.traits import Traits
from optadvisor.record import Record
from optadvisor.wording import listed

Behavior = Literal["asymptotic", "start-dependent", "oscillating", "mixed", "diverged", "stalled"]

MEANINGS: dict[Behavior, str] = {
    "asymptotic": "The loss falls and settles, apart from ordinary batch noise.",
    "start-dependent": "The loss falls, but how fast or how far depends much on the seed or starting point.",
    "oscillating": "The loss keeps swinging up and down in a way that batch noise does not explain.",
    "mixed": "The loss falls but spikes now and then, or runs of the same set-up behave differently.",
    "diverged": "The loss blew up, or stopped being a number, and did not recover.",
    "stalled": "The loss does not fall by more than its noise.",
}
MIN_POINTS = 20
AGREEMENT = 0.8  # the share of runs that must behave alike to give the set-up their class
PACE_RATIO = 2.5  # between fast and slow runs, from which the start matters
CALM = ("asymptotic", "stalled")
_LARGEST = 1e100  # losses beyond it count as infinite, which keeps their squares finite


class Finding(Record):
    behavior: Behavior
    evidence: str
    too_few_points: bool = False  # if so, `behavior` only says which way the loss went


@dataclass(frozen=True)
class _Run:
    behavior: Behavior
    evidence: str
    curve: Floats  # less the noise that its peers share
    too_few_points: bool = False
    noise: float = 0  # with that noise


def classify(
    curves: Iterable[ArrayLike],
    peers: Iterable[Iterable[ArrayLike]] | None = None,
    *,
    high_rate_share: float = 1.0,
    noiseless: bool = False,
) -> Finding:
    """Name the behaviour of one set-up from its training losses, one curve for each seed or start.

    `peers[i]` are other optimizers' curves on the same batches as `curves[i]`. Oscillation is judged in the
    leading `high_rate_share` of each curve. Pass `noiseless` if the loss is known to have no batch noise:
    swings then count even when they are as irregular as noise.
    """
    own = [_as_floats(curve) for curve in curves]
    if not own:
        raise ValueError("There is no curve to classify.")
    others = [[] for _ in own] if peers is None else [[_as_floats(peer) for peer in some] for some in peers]

    runs: list[_Run] = []
    by_length: dict[int, list[tuple[Floats, list[Floats]]]] = defaultdict(list)
    for curve, its_peers in zip(own, others, strict=True):
        if len(curve) and np.isnan(curve[-1]):
            runs.append(_ended_badly(curve))
        elif len(curve) < MIN_POINTS:
            runs.append(_too_short(_bridged(curve)))
        else:
            by_length[len(curve)].append((curve, its_peers))
    for group in by_length.values():
        raw = cleaned = Traits([_bridged(curve) for curve, _ in group], high_rate_share, noiseless)
        if peers is not None and not noiseless:
            quieter = [without_shared_noise(raw.rows[row], some) for row, (_, some) in enumerate(group)]
            cleaned = Traits(quieter, high_rate_share)
        runs += [_judge(raw, cleaned, row, *pair) for row, pair in enumerate(group)]
    return _combine([run for run in runs if not run.too_few_points] or runs)


def combined(findings: Sequence[Finding], curves: Sequence[Floats]) -> Finding:
    """The behaviour of a set-up whose seeds' curves have each been judged alone."""
    if len(findings) == 1:
        return findings[0]
    runs = []
    for finding, curve in zip(findings, curves, strict=True):
        is_calm = finding.behavior in CALM and not finding.too_few_points
        noise = Traits([curve]).noise[0] if is_calm else 0
        runs.append(_Run(finding.behavior, finding.evidence, curve, finding.too_few_points, noise))
    return _combine([run for run in runs if not run.too_few_points] or runs)


def _as_floats(curve: ArrayLike) -> Floats:
    values = np.asarray(curve, dtype=np.float64)
    if values.ndim != 1:
        raise ValueError("Give a list of curves, each a flat sequence of losses.")
    return np.where(is_finite(values), values, np.nan)


def is_finite(losses: Floats) -> Flags:
    return np.abs(losses) < _LARGEST


def _bridged(curve: Floats) -> Floats:
    """With NaN filled in: a run that goes on after one has not diverged."""
    known = ~np.isnan(curve)
    if known.all():
        return curve
    return np.asarray(np.interp(np.arange(len(curve)), np.flatnonzero(known), curve[known]))


def _best_fall(peers: list[Floats]) -> float:
    """How far the peer that learned most came down."""
    falls = [peer[0] - peer[-max(len(peer) // 10, 1) :].mean() for peer in peers if len(peer)]
    return max((float(fall) for fall in falls if fall > 0), default=0.0)


def _ended_badly(curve: Floats) -> _Run:
    known = np.flatnonzero(~np.isnan(curve))
    if not len(known):
        return _Run("diverged", "The loss is never a finite number.", curve)
    evidence = f"The loss is not finite after point {known[-1] + 1:,}, where it was {curve[known[-1]]:.3g}."
    return _Run("diverged", evidence, curve)


def _too_short(curve: Floats) -> _Run:
    evidence = f"Too few points to judge: {len(curve)}, where {MIN_POINTS} are needed."
    if len(curve) < 2:
        return _Run("stalled", evidence, curve, too_few_points=True)
    evidence += f" The loss goes {_from_to(curve[0], curve[-1])}."
    return _Run("asymptotic" if curve[-1] < curve[0] else "stalled", evidence, curve, too_few_points=True)


def _from_to(start: float, end: float) -> str:
    digits = next((digits for digits in range(3, 9) if f"{start:.{digits}g}" != f"{end:.{digits}g}"), 3)
    return f"from {start:.{digits}g} to {end:.{digits}g}"


def _judge(raw: Traits, cleaned: Traits, row: int, curve: Floats, peers: list[Floats]) -> _Run:
    """One curve's class, from its traits before and after the noise that its peers share is removed."""
    course = _from_to(raw.first_loss[row], raw.final_loss[row])
    swings, spikes, peers_fall = cleaned.swings, raw.spikes, _best_fall(peers)
    # Whatever is left of removed noise is small beside that noise.
    swinging = swings.found[row] and swings.size[row] > 0.3 * raw.noise[row]
    summit = spikes.summit[row]
    shared_height = raw.rows[row, summit] - cleaned.rows[row, summit]
    behavior: Behavior
    if raw.blew_up[row] and not (swinging and -raw.fall[row] < 2 * swings.size[row]):
        behavior = "diverged"
        course = _from_to(raw.rows[row, 0], curve[-1])
        evidence = f"The loss goes {course} and stays up; its lowest was {raw.floor[row]:.3g}."
    elif lapses := np.isnan(curve).sum():
        behavior = "mixed"
        evidence = f"The loss goes {course}, but is not finite at {lapses:,} of its {len(curve):,} points."
    elif swinging:
        behavior = "oscillating"
        beat = f"about every {swings.period[row]:.0f} points" if swings.period[row] else "irregularly"
        evidence = f"The loss goes {course}, but keeps swinging by {swings.size[row]:.2g}, {beat}."
    elif spikes.count[row] and shared_height < 0.5 * spikes.height[row]:
        behavior = "mixed"
        times = "once" if spikes.count[row] == 1 else f"{spikes.count[row]} times"
        evidence = (
            f"The loss goes {course}, but spikes {times}: by {spikes.height[row]:.2g} at most, "
            f"{summit / len(curve):.0%} of the way through."
        )
    elif not (raw.learned[row] or cleaned.learned[row]):
        behavior = "stalled"
        evidence = f"The loss stays near {raw.final_loss[row]:.3g}, with noise of {raw.noise[row]:.2g}."
    elif abs(raw.fall[row]) + raw.noise[row] < 0.02 * peers_fall:
        behavior = "stalled"
        evidence = f"The loss goes {course}, while another optimizer takes {peers_fall:.3g} off it."
    else:
        behavior = "asymptotic"
        evidence = f"The loss falls {course}, with no lasting swings or spikes beyond its noise."
    return _Run(behavior, evidence, cleaned.rows[row], noise=raw.noise[row])


def _combine(runs: list[_Run]) -> Finding:
    counts = Counter(sorted(run.behavior for run in runs))  # sorted, so that ties do not go by order
    behavior, count = counts.most_common(1)[0]
    example = _typical([run for run in runs if run.behavior == behavior])
    if len(runs) == 1 or example.too_few_points:
        return Finding(behavior=behavior, evidence=example.evidence, too_few_points=example.too_few_points)

    calm = [run for run in runs if run.behavior in CALM]
    disagree = max(count, len(calm)) < AGREEMENT * len(runs) or counts["diverged"] > 0.05 * len(runs)
    if disagree and counts["diverged"] <= len(runs) / 2:
        behavior, example = "mixed", _typical([run for run in runs if run.behavior not in CALM])
    elif behavior in CALM and counts["asymptotic"] and (difference := _start_dependence(calm)):
        return Finding(behavior="start-dependent", evidence=f"Over {len(runs):,} runs, {difference}.")
    shares = [f"{number:,} {name.replace('mixed', 'spiking')}" for name, number in counts.most_common()]
    tally = (
        f"Of {len(runs):,} runs: {listed(shares)}." if len(counts) > 1 else f"The {len(runs):,} runs agree."
    )
    return Finding(
        behavior=behavior, evidence=f"{tally} In one, {example.evidence[0].lower()}{example.evidence[1:]}"
    )


def _typical(runs: list[_Run]) -> _Run:
    return sorted(runs, key=lambda run: np.nansum(run.curve[-1:]))[len(runs) // 2]


def _start_dependence(runs: list[_Run]) -> str | None:
    """How calm runs differ over the steps that all have, if by more than seeds ordinarily do."""
    shortest = min(len(run.curve) for run in runs)
    traits = Traits([run.curve[:shortest] for run in runs])
    noise = float(np.median([run.noise for run in runs]))
    least_fall, most_fall = _extremes(traits.fall)
    low, high = _extremes(traits.final_loss)
    if high - low > max(0.3 * most_fall, 3 * noise, traits.zero.max()):
        return f"the final loss ranges {_from_to(low, high)}"

    # From like starts, the time spent coming down is the pace.
    if least_fall > max(most_fall / 2, 4 * noise):
        quick, slow = _extremes(traits.descent_time)
        if slow > max(PACE_RATIO * quick, quick + 0.05):
            return f"coming down takes from {max(quick, 0):.1%} to {slow:.1%} of the run"

    # From unlike starts, only the slope over many decades can be compared.
    decades, time = (measure[traits.fall > 0] for measure in traits.approach)
    if len(time) > 1 and _extremes(decades)[1] > 3 and _extremes(time)[1] > 0.1:
        slow, quick = _extremes(decades / time)
        if quick > PACE_RATIO * slow:
            return f"the quick ones close in on their final loss {quick / slow:.1f} times as fast as the slow"
    return None


def _extremes(values: Floats) -> tuple[float, float]:
    """The lowest and highest, leaving out a tenth at each end."""
    ordered = np.sort(values)
    return ordered[len(ordered) // 10], ordered[-1 - len(ordered) // 10]
