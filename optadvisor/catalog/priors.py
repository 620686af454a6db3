"""What is known of each optimizer from Rosenbrock's valley, before any probe."""

import tomllib
from functools import cache
from importlib.resources import files

from optadvisor.record import Record


class Prior(Record):
    """Each figure is a penalty from 0, the best, to 1."""

    auc: float = 0.5
    behavior: float = 0.5
    robustness: float = 0.5
    summary: str  # one sentence, which names its source


@cache
def _survey() -> dict[str, Prior]:
    table = tomllib.loads((files("optadvisor.knowledge") / "survey.toml").read_text(encoding="utf-8"))
    return {name: Prior(summary=f"The survey finds it {said}.") for name, said in table["behavior"].items()}


def prior(optimizer: str) -> Prior | None:
    return _survey().get(optimizer)
