"""Whether what the probes measured means anything. Nothing is ranked on a measurement that does not."""

import math
from collections.abc import Sequence
from statistics import correlation

from optadvisor.errors import InputError
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import Observation

FEWEST_WITNESSES = 3  # probes; fewer can agree by chance
CLEARLY = 0.01  # a share of a loss
OPPOSED = -0.5  # a correlation
FAR_BEHIND = 2  # times a score's size; overfitting and noise explain less

LEAKS = (
    "No data could be held out that the training data does not repeat, so the probes would be ranked on what "
    "they had memorised. Define val_dataloader."
)
COLLAPSES = (
    "A model that gives every example the same output has as low a loss as any probe, so this loss can be "
    "lowered by collapse. Define evaluate(model, batches) with a score that cannot, such as a linear probe's."
)
CONSTANT = (
    "The best probe did no better than its own mean output would, so it has learned no more than a constant. "
    "Allow longer probes with a larger budget, or check that the inputs can predict the targets."
)
BEHIND = (
    "The leader ended far behind a shorter probe of {}, so the search has not found its settings. "
    "Go on with a larger budget."
)


def standing_doubt(profile: Profile) -> str | None:
    """A cause that is known before any probe, and that no probe could remove."""
    return LEAKS if profile.leaks else None


def doubt(observations: Sequence[Observation], profile: Profile, leader: str | None = None) -> str | None:
    """Why nothing may be ranked, with the remedy."""
    trained = [seen for seen in observations if seen.trial.steps and seen.score < math.inf]
    if not trained or profile.leaks:
        return standing_doubt(profile)
    best = min(trained, key=lambda seen: seen.merit)
    gains = [gain for seen in trained if (gain := seen.outcome.gain_over_constant) is not None]
    # After a vast first loss, as on unscaled inputs, a constant seems nearly as good as a model that beats it.
    beats_a_constant = max(gains, default=0) > 10 * CLEARLY
    if not profile.own_score and not beats_a_constant and _collapse_suffices(observations, best, profile):
        return COLLAPSES
    if gains and max(gains) < CLEARLY:
        return CONSTANT
    rival = _far_ahead(trained, leader)
    return BEHIND.format(profile.candidate(rival).name) if rival else None


def _untrained(observations: Sequence[Observation]) -> Observation | None:
    return next((seen for seen in observations if not seen.trial.steps and seen.score < math.inf), None)


def _collapse_suffices(observations: Sequence[Observation], best: Observation, profile: Profile) -> bool:
    collapsed, untrained = profile.collapsed_loss, _untrained(observations)
    if collapsed is None or untrained is None:
        return False
    fall = untrained.score - best.score
    # Where nothing was learned, any constant does as well, and that is another matter.
    return fall > 10 * CLEARLY * abs(untrained.score) and collapsed <= best.score + CLEARLY * fall


def _far_ahead(trained: Sequence[Observation], leader: str | None) -> str | None:
    whole = [seen for seen in trained if seen.trial.data_fraction == 1]
    ours = min(
        (seen for seen in whole if seen.optimizer == leader), key=lambda seen: seen.score, default=None
    )
    if ours is None:
        return None
    shorter = [seen for seen in whole if seen.optimizer != leader and seen.trial.steps < ours.trial.steps]
    rival = min(shorter, key=lambda seen: seen.score, default=None)
    is_far = rival is not None and ours.score - rival.score > abs(ours.score) / FAR_BEHIND
    return rival.optimizer if rival and is_far else None


def refuse_meaningless(observations: Sequence[Observation], profile: Profile) -> None:
    """Raise if the probes show that the user's own score is at fault."""
    if not profile.own_score:
        return
    trained = [
        seen.outcome for seen in observations if seen.trial.steps and seen.outcome.held_out_loss is not None
    ]
    if len(trained) >= FEWEST_WITNESSES and all(outcome.score is None for outcome in trained):
        raise InputError(
            f"evaluate gave no finite score for any of {len(trained)} probes, although their losses are finite. "
            "Look for a division by zero or an empty mean in it."
        )
    untrained = _untrained(observations)
    if untrained is None or (start := untrained.outcome.held_out_loss) is None:
        return
    learned = [
        (loss, outcome.score)
        for outcome in trained
        if outcome.score is not None and (loss := outcome.held_out_loss or 0) < start - CLEARLY * abs(start)
    ]
    worse = [score for _, score in learned if score > untrained.score + CLEARLY * abs(untrained.score)]
    if len(worse) < max(FEWEST_WITNESSES, 0.75 * len(learned)):
        return
    if correlation(*zip((start, untrained.score), *learned, strict=True)) < OPPOSED:
        moves, remedy = ("falls", "remove") if profile.maximize else ("rises", "set")
        wanted = "higher" if profile.maximize else "lower"
        raise InputError(
            f"The score {moves} as the loss falls, yet {wanted} is taken to be better, so the worst probe "
            f"would win. If that is the wrong way round, {remedy} MAXIMIZE = True (for a script, --maximize)."
        )
