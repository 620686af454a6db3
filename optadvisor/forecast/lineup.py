"""Which optimizers race, in what order, and where each one's search starts."""

from dataclasses import dataclass

from optadvisor.catalog.cards import YOUR_SETUP, Card, card
from optadvisor.catalog.search import search_priors
from optadvisor.forecast.costs import step_cost
from optadvisor.guide.tree import consult
from optadvisor.request import Request
from optadvisor.targets.profile import Profile
from optadvisor.trials.values import Schedule, Settings

COSTLIEST_STEP = 4.0  # times AdamW's
MOST_STATE_BYTES = 2**31
DEFAULT_BASELINE = Settings(optimizer="adamw", hyperparameters={"lr": 1e-3, "weight_decay": 0.01})


@dataclass(frozen=True)
class Lineup:
    first: tuple[str, ...]  # asked for, or named by the guide, or always worth trying
    extras: tuple[str, ...]  # added as the budget allows
    skipped: dict[str, str]  # with the reasons


def line_up(request: Request, profile: Profile) -> Lineup:
    priors = search_priors()
    shortlist = consult(request.answers).shortlist
    # The guide's first choice leads, but a long shortlist must not crowd out the likeliest winners.
    first = request.optimizers or tuple(
        dict.fromkeys((*shortlist[:1], *priors.always[:-1], *shortlist, *priors.always))
    )
    extras = () if request.optimizers else tuple(name for name in priors.extras if name not in first)
    reasons = {
        name: _unsuited(card(name), profile, asked=bool(request.optimizers)) for name in (*first, *extras)
    }
    return Lineup(
        first=tuple(name for name in first if not reasons[name]),
        extras=tuple(name for name in extras if not reasons[name]),
        skipped={name: reason for name in first if (reason := reasons[name])},
    )


def _unsuited(known: Card, profile: Profile, asked: bool) -> str | None:
    can = known.capabilities
    if can.needs_matrices and not any(group.role == "hidden" for group in profile.groups):
        return "the model has no hidden matrices for it to work on"
    if can.finds_own_rate and any(group.lr_scale != 1 for group in profile.groups):
        return "it needs one rate for all groups"
    if asked:
        return None
    if can.needs_full_batches and not profile.full_batch:
        return "it needs full batches"
    if can.averages_weights and profile.batch_norm:
        return "BatchNorm's statistics would not match its averaged weights"
    if (cost := step_cost(known.id, profile)) > COSTLIEST_STEP:
        return f"its steps would cost about {cost:.0f} times AdamW's"
    if known.state_size > 3 and 4 * known.state_size * profile.parameters > MOST_STATE_BYTES:
        return f"its state would be {known.state_size:g} times the model's size"
    return None


def baseline_settings(profile: Profile) -> Settings:
    if profile.current is None:
        return DEFAULT_BASELINE
    hyperparameters = {"lr": profile.current.lr, "weight_decay": profile.current.weight_decay}
    return Settings(
        optimizer=YOUR_SETUP.id, hyperparameters=hyperparameters, schedule=Schedule(shape="own", warmup=0)
    )


def starting_settings(optimizer: str, request: Request, profile: Profile) -> Settings:
    """The best guess for the real run, before any probe."""
    if optimizer == YOUR_SETUP.id:
        return baseline_settings(profile)
    priors = search_priors()
    scale = priors.start_scale * min(
        1, (profile.parameters / priors.small_model_parameters) ** -priors.size_exponent
    )
    return _at_scale(optimizer, scale * _gentleness(request, profile))


def unmeasured_settings(request: Request, profile: Profile) -> Settings:
    """The user's own set-up, or else the guide's answer at a cautious rate."""
    if profile.current:
        return baseline_settings(profile)
    priors = search_priors()
    suited = (
        name for name in consult(request.answers).shortlist if not _unsuited(card(name), profile, asked=False)
    )
    scale = priors.unmeasured_scale * _gentleness(request, profile)
    return _at_scale(next(suited, "adamw"), scale)


def _gentleness(request: Request, profile: Profile) -> float:
    """Pretrained weights want a lower rate, which the user's own groups may already give them."""
    if not request.answers.fine_tuning:
        return 1
    bulk = max(profile.groups, key=lambda group: group.size)
    wanted = search_priors().fine_tuning_scale
    return wanted / min(max(bulk.lr_scale, wanted), 1)


def _at_scale(optimizer: str, scale: float) -> Settings:
    known = card(optimizer)
    lr = known.probe.start_lr * (1 if known.capabilities.finds_own_rate else scale)
    decay = {"none": {}, "coupled": {"weight_decay": 0.0}}.get(
        known.decay, {"weight_decay": search_priors().weak_decay}
    )
    return Settings(
        optimizer=optimizer,
        hyperparameters={
            "lr": float(f"{lr:.2g}"),
            **decay,
            **known.probe.settings,
            **search_priors().settings.get(optimizer, {}),
        },
        schedule=Schedule(shape="constant", warmup=0) if known.capabilities.needs_no_schedule else Schedule(),
    )
