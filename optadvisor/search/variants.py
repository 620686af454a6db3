"""Other values of an optimizer's other hyperparameters, for a race whose probes are as long as the run."""

import math
from random import Random
from typing import Any

from optadvisor.catalog.cards import Card, SearchRange
from optadvisor.trials.values import Schedule, Settings

WARM_UPS = (0.05, 0.2)


def variant_of(settings: Settings, known: Card, random: Random) -> Settings:
    for argument, hyperparameter in known.hyperparameters.items():
        if argument in ("lr", "weight_decay") or argument in known.probe.run_length:
            continue
        for extent in hyperparameter.search:
            value: Any = _draw(extent, random)
            if extent.index is not None:
                elements = list(settings.hyperparameters.get(argument, hyperparameter.default))
                value = [*elements[: extent.index], value, *elements[extent.index + 1 :]]
            settings = settings.changed(**{argument: value})
    if known.capabilities.needs_no_schedule or known.is_baseline:
        return settings
    return settings.model_copy(update={"schedule": Schedule(warmup=random.choice(WARM_UPS))})


def _draw(extent: SearchRange, random: Random) -> float:
    def between_logs(low: float, high: float) -> float:
        return math.exp(random.uniform(math.log(low), math.log(high)))

    if extent.scale == "one-minus-log":
        return round(1 - float(f"{between_logs(1 - extent.high, 1 - extent.low):.1g}"), 8)
    return float(
        f"{(between_logs if extent.scale == 'log' else random.uniform)(extent.low, extent.high):.2g}"
    )
