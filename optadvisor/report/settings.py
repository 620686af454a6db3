"""Settings in words."""

from optadvisor.catalog.cards import card
from optadvisor.catalog.search import search_priors
from optadvisor.trials import recipe
from optadvisor.trials.values import Schedule
from optadvisor.verdict.result import Recommendation
from optadvisor.wording import rate

REQUIREMENTS = {
    "batch_size": "Use batches of {}.",
    "accumulate": "Average the gradients of {} batches into each step.",
    "clip_grad_norm": "Clip the gradient's norm to {} before each step.",
    "autocast": "Compute the loss under torch.autocast with {}.",
    "loss_scaling": "Scale the loss with a {}.",
    "averaging": "{}",
}


def loop_sentences(recommendation: Recommendation) -> list[str]:
    return [REQUIREMENTS[name].format(value) for name, value in recommendation.loop_requirements.items()]


def describe(recommendation: Recommendation) -> str:
    """Such as "Muon (AdamW for the rest): lr 8e-3, weight decay 0.01, 5% warm-up, linear decay"."""
    name, parts = recommendation.name, [f"lr {rate(recommendation.lr)}"]
    if recommendation.weight_decay:
        parts.append(f"weight decay {rate(recommendation.weight_decay)}")
    if recommendation.is_baseline:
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
