"""A candidate against the baseline, in pairs on fresh seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from optadvisor.evidence.pairs import Gain, paired_gain, sample_noise
from optadvisor.trials.observation import Observation
from optadvisor.trials.values import Settings


@dataclass(frozen=True)
class Pairs:
    """In the order of their seeds."""

    ours: tuple[Observation, ...]
    theirs: tuple[Observation, ...]
    is_whole: bool  # the very settings that would be recommended, for all their steps

    @cached_property
    def gain(self) -> Gain:
        folds = ([run.outcome.fold_scores for run in side] for side in (self.ours, self.theirs))
        scores = ([run.score for run in side] for side in (self.ours, self.theirs))
        return paired_gain(next(scores), next(scores), sample_noise(*folds))

    @property
    def is_ahead(self) -> bool:
        return self.gain.mean > self.gain.noise * self.is_whole


def latest_pairs(
    observations: Sequence[Observation], settings: Settings, baseline: Settings, steps: int
) -> Pairs | None:
    """All that verified these settings at this length, or else their optimizer's last confirmation."""
    ran = [seen for seen in observations if seen.outcome.status != "failed"]
    ours = [seen for seen in ran if seen.purpose == "verify" and seen.settings == settings]
    ours = [seen for seen in ours if seen.trial.steps == steps]
    theirs = [seen for seen in ran if seen.purpose == "verify" and seen.settings == baseline]
    if not ours:
        ours = [seen for seen in ran if seen.purpose == "confirm" and seen.optimizer == settings.optimizer]
        ours = [
            seen for seen in ours if (seen.settings, seen.fidelity) == (ours[-1].settings, ours[-1].fidelity)
        ]
        theirs = [seen for seen in ran if seen.purpose == "baseline"]
    by_seed = {seen.trial.seed: seen for seen in theirs}
    ours = sorted((seen for seen in ours if seen.trial.seed in by_seed), key=lambda seen: seen.trial.seed)
    if not ours:
        return None
    is_whole = (ours[0].settings, ours[0].trial.steps) == (settings, steps)
    return Pairs(tuple(ours), tuple(by_seed[seen.trial.seed] for seen in ours), is_whole)
