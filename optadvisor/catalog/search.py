"""What the race's search assumes before its first probe. `knowledge/search.toml` explains each figure."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from optadvisor.record import Record


class SearchPriors(Record):
    always: tuple[str, ...]
    extras: tuple[str, ...]
    start_scale: float
    small_model_parameters: int
    size_exponent: float
    fine_tuning_scale: float
    unmeasured_scale: float
    rate_exponent: float
    scale_model_exponent: float
    weak_decay: float
    shrink_an_epoch: float
    least_shrink: float
    most_shrink: float
    most_decay: float
    most_carried_decay: float
    overfits_from_excess: float
    overfits_from_epochs: float
    settings: dict[str, dict[str, Any]]


@cache
def search_priors() -> SearchPriors:
    text = (files("optadvisor.knowledge") / "search.toml").read_text(encoding="utf-8")
    return SearchPriors(**tomllib.loads(text))
