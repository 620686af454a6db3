"""Settings, with all that the user's loop must do to train as the probes did."""

from typing import Any

from optadvisor.advice.result import Probed, Recommendation
from optadvisor.catalog.cards import card
from optadvisor.catalog.search import search_priors
from optadvisor.trials import recipe
from optadvisor.trials.values import CURRENT, Schedule, Settings
from optadvisor.wording import rate
from optadvisor.workload.profile import Profile

AVERAGING_CALLS = (
    "Call optimizer.eval() before you validate or save in mid-run, and optimizer.train() after. "
    "The last step leaves the averaged weights in the model by itself."
)
REQUIREMENTS = {
    "batch_size": "Use batches of {}.",
    "accumulate": "Average the gradients of {} batches into each step.",
    "clip_grad_norm": "Clip the gradient's norm to {} before each step.",
    "autocast": "Compute the loss under torch.autocast with {}.",
    "loss_scaling": "Scale the loss with a {}.",
    "averaging": "{}",
}


def display_name(optimizer: str, profile: Profile) -> str:
    return (
        f"your {profile.current.name}" if optimizer == CURRENT and profile.current else card(optimizer).name
    )


def recommendation_of(settings: Settings, probed: Probed | None, profile: Profile) -> Recommendation:
    is_ours = settings.optimizer != CURRENT
    requirements: dict[str, Any] = profile.loop.model_dump(exclude_defaults=True)
    if profile.batch_size:
        requirements = {"batch_size": profile.batch_size} | requirements
    if profile.loop.autocast == "float16":
        requirements["loss_scaling"] = "torch.amp.GradScaler"
    if is_ours and card(settings.optimizer).capabilities.averages_weights:
        requirements["averaging"] = AVERAGING_CALLS
    return Recommendation(
        optimizer=settings.optimizer,
        hyperparameters=settings.hyperparameters,
        schedule=settings.schedule,
        name=display_name(settings.optimizer, profile),
        groups=tuple(recipe.group_options(settings, profile.groups)) if is_ours else (),
        loop_requirements=requirements,
        probed=probed,
    )


def loop_sentences(recommendation: Recommendation) -> list[str]:
    return [REQUIREMENTS[name].format(value) for name, value in recommendation.loop_requirements.items()]


def describe(recommendation: Recommendation) -> str:
    """Such as "Muon (AdamW for the rest): lr 8e-3, weight decay 0.01, 5% warm-up, linear decay"."""
    name, parts = recommendation.name, [f"lr {rate(recommendation.lr)}"]
    if recommendation.weight_decay:
        parts.append(f"weight decay {rate(recommendation.weight_decay)}")
    if recommendation.optimizer == CURRENT:
        return f"{name}: {', '.join(parts)}"
    known = card(recommendation.optimizer)
    if known.probe.hidden_group:
        name += " (AdamW for embeddings, head and 1-D tensors)"
    chosen = {argument for argument, about in known.hyperparameters.items() if about.search}
    chosen = (chosen | search_priors().settings.get(known.id, {}).keys()) - {"lr", "weight_decay"}
    parts += [
        f"{name} {value}" for name, value in recipe.fixed_arguments(recommendation).items() if name in chosen
    ]
    parts += [
        f"{argument} at {share:.0%} of the run"
        for argument, share in known.probe.run_length.items()
        if share < 1
    ]
    return f"{name}: {', '.join([*parts, _schedule(recommendation.schedule)])}"


def _schedule(schedule: Schedule) -> str:
    shape = "a constant rate" if schedule.shape == "constant" else f"{schedule.shape} decay"
    return f"{schedule.warmup:.0%} warm-up, {shape}" if schedule.warmup else shape
