"""Finding out early whether the real run overfits, which decides the decay and the kind of probe."""

import math
from dataclasses import dataclass

from optadvisor.catalog.search import search_priors
from optadvisor.forecast.carry import can_restrain, to_probe
from optadvisor.search.moves import Search, moved
from optadvisor.search.plan import FEWEST_COMPARED, stand_ins
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import Fidelity
from optadvisor.trials.values import Settings
from optadvisor.verdict.standings import at, untrained_score

LOWER_RATE = 1 / 3.5
CLEARLY = 0.02  # a share of the score; scale models are noisy
LARGEST_SCALE_MODEL = 0.5


@dataclass(frozen=True)
class Regime:
    shrink: float = 0  # lr × decay × steps; 0 where the run does not overfit
    needs_scale_models: bool = False  # probes on all the data would miss how hard it overfits


def scale_model(profile: Profile, steps: int) -> Fidelity | None:
    """As many epochs as the real run, as far as the data can be cut."""
    assert profile.steps
    fraction = max(steps / profile.steps, profile.smallest_fraction)
    return Fidelity(steps, round(fraction, 4)) if fraction <= LARGEST_SCALE_MODEL else None


def _epochs(profile: Profile) -> float:
    assert profile.steps
    return profile.steps / profile.steps_per_epoch if profile.steps_per_epoch else 0


def _strong_shrink(profile: Profile) -> float:
    priors = search_priors()
    return min(max(priors.shrink_an_epoch * _epochs(profile), priors.least_shrink), priors.most_shrink)


def _decay_can_help(search: Search) -> bool:
    """Without held-out data its gain cannot be seen, and it would wipe out pretrained weights."""
    profile = search.profile
    has_matrices = any(group.role != "vector" for group in profile.groups)
    return has_matrices and profile.held_out != "upcoming" and not search.request.answers.fine_tuning


def guess_regime(search: Search) -> Regime:
    """From the number of epochs alone, where there can be no test."""
    repeats = _epochs(search.profile) >= search_priors().overfits_from_epochs
    return Regime(_strong_shrink(search.profile) if repeats and _decay_can_help(search) else 0)


def measure_regime(search: Search, optimizer: str, steps: int, thorough: bool) -> Regime:
    """A run overfits if its scale model ends far behind a probe of the same length on all the data."""
    profile, untrained = search.profile, untrained_score(search.seen)
    scaled = scale_model(profile, steps)
    if scaled is None or untrained is None:
        return guess_regime(search)
    guess = _first_guess(search, optimizer, 0)
    scores = _scores(search, [(guess, Fidelity(steps)), (guess, scaled)])
    if scores is None or not scores[0] < untrained:
        return guess_regime(search)
    # A loss that starts absurdly high, as on raw scales, would make any difference look small.
    fall = min(untrained - scores[0], 3 * abs(scores[0]) if scores[0] > 0 else math.inf)
    is_behind = scores[1] - scores[0] >= max(
        search_priors().overfits_from_excess * fall, CLEARLY * abs(scores[0])
    )
    if not is_behind and not _probe_overfits(search, optimizer, steps, scores[0]):
        return Regime()
    if not _decay_can_help(search) or not can_restrain(optimizer):
        return Regime(needs_scale_models=True)
    shrink = _strong_shrink(profile)
    return Regime(shrink, needs_scale_models=thorough and _wants_more_restraint(search, shrink, scaled))


def _probe_overfits(search: Search, optimizer: str, steps: int, score: float) -> bool:
    """On very little data it already does, and then its scale model need be no worse."""
    is_repetitive = (
        _epochs(search.profile) * steps / search.real_steps >= search_priors().overfits_from_epochs
    )
    bracket = at(search.seen, Fidelity(search.bracket_steps), optimizer)
    return is_repetitive and any(seen.score < score for seen in bracket)


def _wants_more_restraint(search: Search, shrink: float, scaled: Fidelity) -> bool:
    """Whether the scale model does better still with a lower rate, and so a stronger decay."""
    strong = _first_guess(search, "adamw", shrink)
    scores = _scores(search, [(strong, scaled), (moved(strong, LOWER_RATE), scaled)])
    return scores is not None and scores[1] < scores[0] - CLEARLY * abs(scores[1])


def _first_guess(search: Search, optimizer: str, shrink: float) -> Settings:
    """From the bracket, so that a run which is extended asks the same question and reuses the answer."""
    probed = (seen.fidelity for seen in search.searched(optimizer))
    return search.restrained(search.best_guess(optimizer, next(probed, None)), shrink)


def _scores(search: Search, probes: list[tuple[Settings, Fidelity]]) -> list[float] | None:
    """None where they cannot be afforded."""
    trials = [
        search.trial(to_probe(settings, fidelity, search.real_steps), fidelity)
        for settings, fidelity in probes
    ]
    new = [trial for trial in trials if all(seen.trial != trial for seen in search.seen)]
    if not search.prober.purse.affords(new, stand_ins(FEWEST_COMPARED, trials[0].steps), *search.reserve):
        return None
    search.prober.run("Finding out whether the run overfits", side=new)
    runs = [next(seen for seen in search.seen if seen.trial == trial) for trial in trials]
    return None if any(run.outcome.status == "failed" for run in runs) else [run.score for run in runs]
