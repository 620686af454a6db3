"""The behaviour classes of the survey's section 4.5, decided by measurement. See docs/diagnose.md."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from optadvisor.evidence.batch_noise import without_shared_noise
from optadvisor.evidence.blocks import Floats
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
_LARGEST = 1e100  # losses beyond it count as infinite, which keeps their squares finite


class Finding(Record):
    behavior: Behavior
    evidence: str
    too_few_points: bool = False  # if so, `behavior` only says which way the loss went


@dataclass(frozen=True)
class _Run:
    behavior: Behavior
    evidence: str
    start: float = np.nan
    end: float = np.nan
    settled: float = np.nan
    pace: float = np.nan
    too_few_points: bool = False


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
    by_length: dict[int, list[tuple[Floats, float]]] = defaultdict(list)
    for curve, its_peers in zip(own, others, strict=True):
        if len(curve) and np.isnan(curve[-1]):
            runs.append(_ended_badly(curve))
        elif len(finite := _bridged(curve)) < MIN_POINTS:
            runs.append(_too_short(finite))
        else:
            cleaned = finite if noiseless else without_shared_noise(finite, its_peers)
            by_length[len(finite)].append((cleaned, _best_fall(its_peers)))
    for group in by_length.values():
        traits = Traits(np.stack([curve for curve, _ in group]), high_rate_share, noiseless)
        runs += [_judge(traits, row, peers_fall) for row, (_, peers_fall) in enumerate(group)]
    return _combine([run for run in runs if not run.too_few_points] or runs)


def _as_floats(curve: ArrayLike) -> Floats:
    values = np.asarray(curve, dtype=np.float64)
    if values.ndim != 1:
        raise ValueError("Give a list of curves, each a flat sequence of losses.")
    return np.where(np.abs(values) < _LARGEST, values, np.nan)


def _bridged(curve: Floats) -> Floats:
    """A run that goes on after a NaN, as under a loss scaler, has not diverged."""
    known = ~np.isnan(curve)
    if known.all():
        return curve
    return np.asarray(np.interp(np.arange(len(curve)), np.flatnonzero(known), curve[known]))


def _best_fall(peers: list[Floats]) -> float:
    """How far the peer that learned most came down."""
    falls = [
        peer[: max(len(peer) // 100, 1)].mean() - peer[-max(len(peer) // 10, 1) :].mean()
        for peer in peers
        if len(peer)
    ]
    return max((float(fall) for fall in falls if fall > 0), default=0.0)


def _ended_badly(curve: Floats) -> _Run:
    known = np.flatnonzero(~np.isnan(curve))
    if not len(known):
        return _Run("diverged", "The loss is never a finite number.")
    last = known[-1]
    return _Run(
        "diverged", f"The loss is not finite after point {last + 1:,}, where it was {curve[last]:.3g}."
    )


def _too_short(curve: Floats) -> _Run:
    evidence = f"Too few points to judge: {len(curve)}, where {MIN_POINTS} are needed."
    if len(curve) < 2:
        return _Run("stalled", evidence, too_few_points=True)
    behavior: Behavior = "asymptotic" if curve[-1] < curve[0] else "stalled"
    return _Run(behavior, f"{evidence} The loss goes {_from_to(curve[0], curve[-1])}.", too_few_points=True)


def _from_to(start: float, end: float) -> str:
    digits = next((digits for digits in range(3, 9) if f"{start:.{digits}g}" != f"{end:.{digits}g}"), 3)
    return f"from {start:.{digits}g} to {end:.{digits}g}"


def _judge(traits: Traits, row: int, peers_fall: float) -> _Run:
    start, end = (float(level[row] + traits.floor[row]) for level in (traits.start, traits.end))
    course = _from_to(start, end)
    swings, spikes = traits.swings, traits.spikes
    behavior: Behavior
    if traits.blew_up[row] and not (swings.found[row] and end - start < 2 * swings.size[row]):
        behavior = "diverged"
        evidence = f"The loss goes {course} and stays up; its lowest was {traits.floor[row]:.3g}."
    elif swings.found[row]:
        behavior = "oscillating"
        beat = f"about every {swings.period[row]:.0f} points" if swings.period[row] else "irregularly"
        evidence = f"The loss goes {course}, but keeps swinging by {swings.size[row]:.2g}, {beat}."
    elif spikes.count[row]:
        behavior = "mixed"
        times = "once" if spikes.count[row] == 1 else f"{spikes.count[row]} times"
        evidence = (
            f"The loss goes {course}, but spikes {times}: by {spikes.height[row]:.2g} at most, "
            f"{spikes.where[row]:.0%} of the way through."
        )
    elif not traits.learned[row]:
        behavior = "stalled"
        evidence = f"The loss stays near {end:.3g}, with noise of {traits.noise[row]:.2g}."
    elif abs(start - end) < 0.02 * peers_fall:
        behavior = "stalled"
        evidence = f"The loss goes {course}, while another optimizer takes {peers_fall:.3g} off it."
    else:
        behavior = "asymptotic"
        evidence = f"The loss falls {course}, with no lasting swings or spikes beyond its noise."
    settled, pace = traits.settling
    return _Run(behavior, evidence, start, end, settled[row], pace[row])


def _combine(runs: list[_Run]) -> Finding:
    counts = Counter(run.behavior for run in runs)
    commonest, count = counts.most_common(1)[0]
    example = _typical([run for run in runs if run.behavior == commonest])
    if len(runs) == 1 or example.too_few_points:
        return Finding(behavior=commonest, evidence=example.evidence, too_few_points=example.too_few_points)

    words = {"mixed": "spiking"}
    tally = listed([f"{number:,} {words.get(name, name)}" for name, number in counts.most_common()])
    tally = f"Of {len(runs):,} runs, {tally}." if len(counts) > 1 else f"All {len(runs):,} runs agree."
    calm = [run for run in runs if run.behavior in ("asymptotic", "stalled")]
    if counts["diverged"] > len(runs) / 2:
        behavior = commonest
    elif counts["diverged"] > 0.05 * len(runs) or max(count, len(calm)) < AGREEMENT * len(runs):
        behavior = "mixed"
        example = _typical([run for run in runs if run.behavior not in ("asymptotic", "stalled")])
    elif len(calm) >= count and counts["asymptotic"] and (difference := _start_dependence(calm)):
        return Finding(behavior="start-dependent", evidence=f"Over {len(runs):,} runs, {difference}.")
    else:
        behavior = commonest
    return Finding(behavior=behavior, evidence=f"{tally} In one: {example.evidence}")


def _typical(runs: list[_Run]) -> _Run:
    return sorted(runs, key=lambda run: np.nan_to_num(run.end))[len(runs) // 2]


def _start_dependence(runs: list[_Run]) -> str | None:
    """How calm runs differ, if by more than seeds ordinarily do."""
    low, high = _extremes([run.end for run in runs])
    if high - low > 0.3 * max(_extremes([run.start - run.end for run in runs])[1], 0):
        return f"the final loss ranges {_from_to(low, high)}"
    learning = [run for run in runs if run.behavior == "asymptotic"]
    slow, fast = _extremes([run.pace for run in learning])
    if fast > PACE_RATIO * slow and _extremes([run.settled for run in learning])[1] > 0.12:
        return (
            f"the fast ones close in on their final loss {fast / slow:.1f} times as quickly as the slow ones"
        )
    return None


def _extremes(values: list[float]) -> tuple[float, float]:
    """The lowest and highest, leaving out a tenth at each end."""
    ordered = sorted(values)
    return ordered[len(ordered) // 10], ordered[-1 - len(ordered) // 10]
