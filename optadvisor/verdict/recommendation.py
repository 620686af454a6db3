"""Settings, with all that the user's loop must do to train as the probes did."""

from typing import Any, get_args

from optadvisor.errors import InputError
from optadvisor.targets.profile import Profile
from optadvisor.trials import recipe
from optadvisor.trials.values import Settings, Trial
from optadvisor.verdict.result import Findings, Option, OptionId, Probed, Recommendation
from optadvisor.wording import listed

AVERAGING_CALLS = (
    "Call optimizer.eval() before you validate or save in mid-run, and optimizer.train() after. "
    "The last step leaves the averaged weights in the model by itself."
)
REFRESHING = (
    " After optimizer.eval(), refresh BatchNorm's statistics on 50 training batches, with no gradient."
)


def probed(trial: Trial) -> Probed:
    settings = trial.settings
    return Probed(
        lr=settings.lr,
        weight_decay=settings.weight_decay,
        steps=trial.steps,
        data_fraction=trial.data_fraction,
    )


def recommendation_of(settings: Settings, probed: Probed | None, profile: Profile) -> Recommendation:
    is_ours = not settings.is_baseline
    requirements: dict[str, Any] = profile.loop.model_dump(exclude_defaults=True)
    if profile.batch_size:
        requirements = {"batch_size": profile.batch_size} | requirements
    if profile.loop.autocast == "float16":
        requirements["loss_scaling"] = "torch.amp.GradScaler"
    if profile.candidate(settings.optimizer).capabilities.averages_weights:
        requirements["averaging"] = AVERAGING_CALLS + REFRESHING * profile.batch_norm
    return Recommendation(
        optimizer=settings.optimizer,
        hyperparameters=settings.hyperparameters,
        schedule=settings.schedule,
        name=profile.candidate(settings.optimizer).name,
        groups=tuple(recipe.group_options(settings, profile)) if is_ours else (),
        loop_requirements=requirements,
        probed=probed,
    )


def chosen(advice: Findings, optimizer: str | None) -> Recommendation:
    """The recommendation, or any other measured candidate's best settings."""
    wanted = optimizer and optimizer.strip().lower()
    if wanted is None or (wanted == advice.recommendation.optimizer.lower() and advice.verdict == "switch"):
        return advice.recommendation
    measured = {entry.optimizer: entry for entry in advice.candidates if entry.status == "ok"}
    wanted = next((name for name in measured if name.lower() == wanted), wanted)
    if wanted not in measured or (settings := measured[wanted].settings) is None:
        raise InputError(
            f"Run {advice.run} has no settings for {optimizer!r}. It measured: {', '.join(measured) or 'none'}."
        )
    return recommendation_of(settings, measured[wanted].probed, advice.profile)


def option_of(findings: Findings, wanted: str) -> Option:
    """One of the three options, by its id."""
    if wanted not in get_args(OptionId):
        raise InputError(f"There is no option called {wanted!r}. They are {listed(get_args(OptionId))}.")
    stored = findings.options or (Option(id="best", recommendation=findings.recommendation),)
    for option in stored:
        if option.id == wanted:
            return option
    raise InputError(f"Run {findings.run} was stored without the option {wanted}. Start a new run to get it.")
