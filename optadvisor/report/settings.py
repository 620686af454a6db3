"""Settings in words."""

from typing import Any

from optadvisor.targets.profile import Profile
from optadvisor.trials.values import Schedule, Settings
from optadvisor.verdict.result import Findings, Recommendation
from optadvisor.wording import listed, percent, rate

REQUIREMENTS = {
    "batch_size": "Use batches of {}.",
    "accumulate": "Average the gradients of {} batches into each step.",
    "clip_grad_norm": "Clip the gradient's norm to {} before each step.",
    "autocast": "Compute the loss under torch.autocast with {}.",
    "loss_scaling": "Scale the loss with a {}.",
    "averaging": "{}",
}
TUNED = {"lr": "rate", "weight_decay": "weight decay"}


def loop_sentences(recommendation: Recommendation) -> list[str]:
    return [REQUIREMENTS[name].format(value) for name, value in recommendation.loop_requirements.items()]


def baseline_name(findings: Findings) -> str:
    return findings.baseline.name if findings.profile.current else "the default"


def describe(settings: Settings, profile: Profile) -> str:
    """Such as "Muon, lr 8e-3, weight decay 0.1, with 5% warm-up and linear decay"."""
    known = profile.candidate(settings.optimizer)
    parts = [known.name, f"lr {rate(settings.lr)}"]
    if settings.weight_decay:
        parts.append(f"weight decay {rate(settings.weight_decay)}")
    if settings.is_baseline:
        return ", ".join(parts)
    parts += [f"{name} {_shown(value)}" for name, value in _unusual(settings, profile, searched=True).items()]
    parts += [
        f"{argument} at {share:.0%} of the run"
        for argument, share in known.probe.run_length.items()
        if share < 1
    ]
    return f"{', '.join(parts)}, with {_schedule(settings.schedule)}"


def fine_print(settings: Settings, profile: Profile) -> str | None:
    """What `describe` leaves out, and someone who sets it up by hand must know."""
    if settings.is_baseline:
        return None
    known, said = profile.candidate(settings.optimizer), []
    if known.probe.hidden_group:
        said.append(
            f"{known.name} updates the hidden matrices, and AdamW the embeddings, head and 1-D tensors."
        )
    if switches := _unusual(settings, profile, searched=False):
        arguments = listed([f"{name}={_shown(value)}" for name, value in switches.items()])
        said.append(f"{'It' if said else known.name} is built with {arguments}.")
    return " ".join(said) or None


def _unusual(settings: Settings, profile: Profile, *, searched: bool) -> dict[str, Any]:
    """The arguments that are not at their class's default: those that a race may tune, or the others."""
    known = profile.candidate(settings.optimizer).hyperparameters
    return {
        name: value
        for name, value in settings.hyperparameters.items()
        if name not in TUNED and bool(name in known and known[name].search) == searched
        if name not in known or _shown(value) != _shown(known[name].default)
    }


def _shown(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_shown, value))})"
    return f"{value:.6g}" if isinstance(value, float) else repr(value)


def _schedule(schedule: Schedule) -> str:
    if schedule.shape == "own":
        return "your own schedule"
    shape = "a constant rate" if schedule.shape == "constant" else f"{schedule.shape} decay"
    return f"{percent(schedule.warmup)} warm-up and {shape}" if schedule.warmup else shape


def changes(settings: Settings, baseline: Settings | None) -> str | None:
    """Such as "raise its rate from 0.01 to 0.06". None unless the rate and the decay are all that differ."""
    if baseline is None or (settings.optimizer, settings.schedule) != (baseline.optimizer, baseline.schedule):
        return None
    if (
        settings.changed(lr=0, weight_decay=0).hyperparameters
        != baseline.changed(lr=0, weight_decay=0).hyperparameters
    ):
        return None
    said, last_verb = [], ""
    for name, words in TUNED.items():
        old, new = getattr(baseline, name), getattr(settings, name)
        if old != new:
            then, now = (rate(old), rate(new)) if rate(old) != rate(new) else (f"{old:g}", f"{new:g}")
            verb = "raise " if new > old else "lower "
            said.append(f"{verb * (verb != last_verb)}its {words} from {then} to {now}")
            last_verb = verb
    return listed(said) or None
