"""What made a result: the versions, and the command that makes it again."""

import platform
from collections.abc import Sequence
from importlib.metadata import version

from optadvisor.catalog.cards import all_cards
from optadvisor.catalog.priors import survey


def versions() -> dict[str, str]:
    packages = ("optadvisor", "torch", "numpy", "optuna")
    return {name: version(name) for name in packages} | {"python": platform.python_version()}


def optimizer_sets() -> dict[str, tuple[str, ...]]:
    """The words that `--optimizers` takes besides ids."""
    return {"all": tuple(all_cards()), "survey": survey().benchmarked}


def command(experiment: str, optimizers: Sequence[str], **flags: object) -> str:
    whole_sets = [word for word, names in optimizer_sets().items() if set(names) == set(optimizers)]
    words = ["optadvisor bench", experiment, "--optimizers", ",".join(whole_sets or optimizers)]
    for name, value in flags.items():
        text = ",".join(f"{number:.15g}" for number in value) if isinstance(value, tuple) else str(value)
        words += [f"--{name.replace('_', '-')}", text]
    return " ".join(words)
