"""Carrying the rate and the decay between a probe and the real run. Nothing else differs between them."""

from optadvisor.advice.observation import Fidelity
from optadvisor.catalog.cards import card
from optadvisor.catalog.search import search_priors
from optadvisor.trials.values import CURRENT, Settings


def rate_boost(optimizer: str, fidelity: Fidelity, real_steps: int) -> float:
    """How many times the real run's best rate a probe's best rate usually is."""
    priors = search_priors()
    if optimizer != CURRENT and card(optimizer).capabilities.finds_own_rate:
        return 1.0
    exponent = priors.rate_exponent
    if fidelity.data_fraction < 1:
        exponent = priors.scale_model_exponents.get(optimizer, priors.scale_model_exponent)
    return float((real_steps / fidelity.steps) ** exponent)


def _scaled(settings: Settings, fidelity: Fidelity, real_steps: int, power: int) -> Settings:
    boost = rate_boost(settings.optimizer, fidelity, real_steps)
    # A scale model keeps lr × decay × steps, so that the weights forget over as many epochs.
    decay = 1 / (boost * fidelity.data_fraction) if fidelity.data_fraction < 1 else 1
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
