"""The user's schedule as a curve over the real run, and that curve squeezed into a probe. Imports no torch."""

import heapq
from collections.abc import Mapping, Sequence
from typing import Any

from optadvisor.record import Record

Key = tuple[int, str]  # a parameter group's place, and one of its options
SCHEDULED = ("lr", "momentum", "weight_decay")  # and the first of `betas`, as "beta1"
TOLERANCE = 1e-5  # of an option's peak
MOST_KNOTS = 400
SAMPLES_A_STEP = 16


class Track(Record):
    """The options that follow one shape."""

    shape: tuple[float, ...]  # shares of the peak, one for each knot
    peaks: tuple[tuple[int, str, float], ...]  # group, option and its highest value


class ScheduleCurve(Record):
    """Straight lines between knots."""

    knots: tuple[int, ...]  # steps, from 0 to the real run's last
    tracks: tuple[Track, ...]

    @property
    def last_share(self) -> float:
        """Of its peak, the rate at the end."""
        ends = (track.shape[-1] for track in self.tracks if any(peak[1] == "lr" for peak in track.peaks))
        return max(ends, default=1.0)

    def squeezed(self, steps: int) -> dict[Key, list[float]]:
        """Each option at each step of a shorter run: its mean over the stretch that the step stands for."""
        import numpy as np

        length = self.knots[-1] + 1
        samples = min(SAMPLES_A_STEP, max(1, length // steps))
        places = (np.arange(steps * samples) + 0.5) * length / (steps * samples) - 0.5
        values: dict[Key, list[float]] = {}
        for track in self.tracks:
            shape = np.interp(places, self.knots, track.shape).reshape(steps, samples).mean(1)
            values |= {(group, option): (peak * shape).tolist() for group, option, peak in track.peaks}
        return values


def read_options(groups: Sequence[Mapping[str, Any]]) -> dict[Key, float]:
    """What a schedule may change in an optimizer's `param_groups`."""
    options: dict[Key, float] = {}
    for place, group in enumerate(groups):
        options |= {(place, name): float(group[name]) for name in SCHEDULED if group.get(name) is not None}
        if group.get("betas") and group["betas"][0] is not None:
            options[place, "beta1"] = float(group["betas"][0])
    return options


def curve_of(readings: Mapping[int, Mapping[Key, float]]) -> ScheduleCurve | None:
    """From `read_options` at rising steps, the first and last among them. None if nothing changes."""
    import numpy as np

    steps = np.array(list(readings))
    shapes: list[Any] = []
    peaks: list[list[tuple[int, str, float]]] = []
    for key in next(iter(readings.values())):
        values = np.array([reading[key] for reading in readings.values()])
        if values.min() == values.max():
            continue
        shape = values / values.max()
        place = next(
            (at for at, known in enumerate(shapes) if np.allclose(known, shape, 0, 1e-9)), len(shapes)
        )
        if place == len(shapes):
            shapes.append(shape)
            peaks.append([])
        peaks[place].append((*key, float(values.max())))
    if not shapes:
        return None
    kept = _knots(steps, np.array(shapes))
    tracks = [Track(shape=shape[kept].tolist(), peaks=own) for shape, own in zip(shapes, peaks, strict=True)]
    return ScheduleCurve(knots=steps[kept].tolist(), tracks=tracks)


def _knots(steps: Any, shapes: Any) -> list[int]:
    """The places to keep: the stretch that a straight line fits worst is split until all fit."""

    def stretch(start: int, end: int) -> tuple[float, int, int, int]:
        along = (steps[start:end] - steps[start]) / (steps[end] - steps[start])
        line = shapes[:, [start]] + (shapes[:, [end]] - shapes[:, [start]]) * along
        errors = abs(shapes[:, start:end] - line).max(0)
        return -float(errors.max()), start, start + int(errors.argmax()), end

    kept, stretches = [0, len(steps) - 1], [stretch(0, len(steps) - 1)]
    while -stretches[0][0] > TOLERANCE and len(kept) < MOST_KNOTS:
        _, start, worst, end = heapq.heappop(stretches)
        kept.append(worst)
        heapq.heappush(stretches, stretch(start, worst))
        heapq.heappush(stretches, stretch(worst, end))
    return sorted(kept)
