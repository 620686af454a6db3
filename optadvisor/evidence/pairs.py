"""Whether one set-up beat another in paired runs, by more than their noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Gain:
    """Lower scores are better, so a gain is the baseline's score less the candidate's."""

    mean: float
    noise: float  # the standard error of the mean
    wins: int


def sample_noise(
    candidate_folds: Sequence[Sequence[float]], baseline_folds: Sequence[Sequence[float]]
) -> float:
    """The standard error that comes from scoring on a sample. Each argument has a row for each seed."""
    if len({len(row) for row in (*candidate_folds, *baseline_folds)}) != 1:
        return 0.0
    differences = (np.array(baseline_folds) - np.array(candidate_folds)).mean(0)
    differences = differences[np.isfinite(differences)]
    return float(differences.std(ddof=1) / math.sqrt(len(differences))) if len(differences) > 1 else 0.0


def paired_gain(candidate: Sequence[float], baseline: Sequence[float], from_sample: float) -> Gain:
    """A diverged run has an infinite score."""
    ours, theirs = np.array(candidate), np.array(baseline)
    wins = int((ours < theirs).sum())
    if not np.isfinite(ours).all():
        return Gain(-math.inf, 0.0, wins)
    if not np.isfinite(theirs).all():
        return Gain(math.inf, 0.0, wins)
    gains = theirs - ours
    spreads = [gains.std(ddof=1) if len(gains) > 1 else 0.0]
    if len(gains) > 1 and (theirs > 0).all() and (ours >= 0).all() and gains.mean() > 0:
        # Where seeds end on very different scales, a gain can be steady as a share though not as an amount.
        shares = gains / theirs
        spreads += [shares.std(ddof=1) / shares.mean() * gains.mean()] if shares.mean() > 0 else []
    return Gain(float(gains.mean()), math.hypot(min(spreads) / math.sqrt(len(gains)), from_sample), wins)
