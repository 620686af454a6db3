"""Which optimizers may race, and the settings that they start from."""

from dataclasses import dataclass

from optadvisor.catalog.cards import YOUR_SETUP, Card
from optadvisor.catalog.search import search_priors
from optadvisor.forecast.costs import memory_limit, peak_bytes, step_cost
from optadvisor.guide.tree import consult
from optadvisor.request import Request
from optadvisor.targets.profile import Profile
from optadvisor.trials.values import Schedule, Settings

DEFAULT_BASELINE = Settings(optimizer="adamw", hyperparameters={"lr": 1e-3, "weight_decay": 0.01})
WEAK_DECAY = DEFAULT_BASELINE.weight_decay
COSTLIEST_STEP = 8  # times AdamW's. In the sweeps, no optimizer saves that many steps
TOO_LARGE = "it would not fit in memory"


@dataclass(frozen=True)
class Lineup:
    first: tuple[str, ...]  # asked for, or named by the guide, or always worth trying
    extras: tuple[str, ...]  # probed if the forecast finds that worth its cost
    skipped: dict[str, str]  # with the reasons

    @property
    def racing(self) -> tuple[str, ...]:
        return (*self.first, *self.extras)


def line_up(request: Request, profile: Profile) -> Lineup:
    priors = search_priors()
    shortlist, own = consult(request.answers).shortlist, [known.id for known in profile.own_candidates]
    asked = [profile.candidate(name).id for name in request.optimizers]
    # The guide's first choice leads, but a long shortlist must not crowd out the likeliest winners.
    first = tuple(dict.fromkeys(asked or (*own, *shortlist[:1], *priors.always, *shortlist)))
    extras = priors.extras if _has_hidden_matrices(profile) else (*priors.extras, *priors.without_matrices)
    extras = () if asked else tuple(name for name in extras if name not in first)
    reasons = {
        name: _unsuited(profile.candidate(name), request, profile, name in (*asked, *own))
        for name in (*first, *extras)
    }
    return Lineup(
        first=tuple(name for name in first if not reasons[name]),
        extras=tuple(name for name in extras if not reasons[name]),
        skipped={name: reason for name, reason in reasons.items() if reason},
    )


def _has_hidden_matrices(profile: Profile) -> bool:
    return any(group.role == "hidden" for group in profile.groups)


def _unsuited(known: Card, request: Request, profile: Profile, asked: bool) -> str | None:
    can = known.capabilities
    if peak_bytes(known.id, profile) > memory_limit(request, profile):
        return TOO_LARGE
    if can.needs_matrices and not _has_hidden_matrices(profile):
        return "the model has no hidden matrices"
    if can.finds_own_rate and any(group.lr_scale != 1 for group in profile.groups):
        return "it needs one rate for all groups"
    if profile.complex_weights and not can.complex_weights:
        return "it cannot take complex weights"
    if asked:
        return None
    if can.needs_full_batches and not profile.full_batch:
        return "it needs full batches"
    if can.averages_weights and profile.batch_norm:
        return "BatchNorm's statistics would not match its averaged weights"
    if (cost := step_cost(known.id, profile)) > COSTLIEST_STEP:
        return f"its steps would cost about {cost:.0f} times AdamW's"
    return None


def baseline_settings(profile: Profile) -> Settings:
    if profile.current is None:
        return DEFAULT_BASELINE
    hyperparameters = {"lr": profile.current.lr, "weight_decay": profile.current.weight_decay}
    return Settings(
        optimizer=YOUR_SETUP.id, hyperparameters=hyperparameters, schedule=Schedule(shape="own", warmup=0)
    )


def usual_settings(known: Card) -> Settings:
    """At the card's rate and a weak decay."""
    decay = {"none": {}, "coupled": {"weight_decay": 0.0}}.get(known.decay, {"weight_decay": WEAK_DECAY})
    tuned = search_priors().settings.get(known.id, {}) if known.origin == "catalogue" else {}
    return Settings(
        optimizer=known.id,
        hyperparameters={"lr": known.probe.start_lr, **decay, **known.probe.settings, **tuned},
        schedule=Schedule(shape="constant", warmup=0) if known.capabilities.needs_no_schedule else Schedule(),
    )
