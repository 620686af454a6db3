"""Carrying the rate and the decay between a probe and the real run. Nothing else differs between them."""

from optadvisor.catalog.cards import known_card
from optadvisor.catalog.search import search_priors
from optadvisor.trials.observation import Fidelity
from optadvisor.trials.values import Settings

STRONG_SHRINK = 3  # lr × decay × steps


def is_restrained(settings: Settings, real_steps: int) -> bool:
    """Whether the decay is of the strength that a run which overfits is given."""
    return settings.lr * settings.weight_decay * real_steps >= STRONG_SHRINK


def rate_boost(optimizer: str, fidelity: Fidelity, real_steps: int) -> float:
    """How many times the real run's best rate a probe's best rate usually is."""
    priors = search_priors()
    if known_card(optimizer).capabilities.finds_own_rate:
        return 1.0
    exponent = priors.scale_model_exponent if fidelity.data_fraction < 1 else priors.rate_exponent
    return float((real_steps / fidelity.steps) ** exponent)


def _scaled(settings: Settings, fidelity: Fidelity, real_steps: int, power: int) -> Settings:
    boost = rate_boost(settings.optimizer, fidelity, real_steps)
    # The weights forget over 1 / (lr × decay) steps. That is kept, or in a scale model kept in epochs.
    is_weak = settings.weight_decay <= search_priors().weak_decay and fidelity.data_fraction == 1
    decay = 1 if is_weak else 1 / (boost * fidelity.data_fraction)
    return rounded(settings, boost**power, decay**power)


def to_probe(settings: Settings, fidelity: Fidelity, real_steps: int) -> Settings:
    return _scaled(settings, fidelity, real_steps, 1)


def to_real(settings: Settings, fidelity: Fidelity, real_steps: int) -> Settings:
    return _scaled(settings, fidelity, real_steps, -1)


def rounded(settings: Settings, lr_factor: float = 1, decay_factor: float = 1) -> Settings:
    """The rate and the decay multiplied, at two digits. What is not multiplied stays as it is."""
    factors = {"lr": lr_factor, "weight_decay": decay_factor}
    return settings.changed(
        **{
            name: float(f"{settings.hyperparameters[name] * factor:.2g}")
            for name, factor in factors.items()
            if factor != 1 and name in settings.hyperparameters
        }
    )


def can_restrain(optimizer: str) -> bool:
    """Whether its decay shrinks the weights by lr × decay, so that it can be set through its timescale."""
    return known_card(optimizer).decay == "decoupled"
