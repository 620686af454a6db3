"""What the race assumes that no sweep can tell it. `knowledge/search.toml` explains each entry."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from optadvisor.record import Record


class SearchPriors(Record):
    always: tuple[str, ...]
    extras: tuple[str, ...]
    without_matrices: tuple[str, ...]
    strangeness: float
    like_rate_spread: float
    unswept_rate_spread: float
    unknown_rate_spread: float
    own_rate_spread: float
    resembles: dict[str, str]
    settings: dict[str, dict[str, Any]]


@cache
def search_priors() -> SearchPriors:
    text = (files("optadvisor.knowledge") / "search.toml").read_text(encoding="utf-8")
    return SearchPriors(**tomllib.loads(text))
