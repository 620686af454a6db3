"""One card per optimizer: everything the race, the exports, the tests and the docs need to know."""

import difflib
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from optadvisor.errors import InputError
from optadvisor.record import Record


class SearchRange(Record):
    low: float
    high: float
    scale: Literal["linear", "log", "one-minus-log"] = "linear"
    index: int | None = None  # the element searched, where the argument is a tuple such as `betas`


class Hyperparameter(Record):
    default: Any = None  # the class's own default; TOML leaves out None
    meaning: str
    search: tuple[SearchRange, ...] = ()


class Capabilities(Record):
    sparse_gradients: bool = False  # `torch_class` takes them as they are, at zero weight decay
    needs_full_batches: bool = False
    needs_no_schedule: bool = False
    averages_weights: bool = False  # has `train()` and `eval()`; BatchNorm's statistics would be stale
    needs_matrices: bool = False  # nothing but a fallback on a model without hidden matrices
    finds_own_rate: bool = False  # `lr` is a multiplier, and all groups must share it
    complex_weights: bool = True  # takes them as pairs of real numbers, as torch does
    shardable: bool = True  # right when each process holds only a slice of a tensor


class Probe(Record):
    """How the race sets the optimizer up."""

    start_lr: float  # a good rate for a small net trained from scratch for a few thousand steps
    settings: dict[str, Any] = {}  # arguments that differ from the defaults, such as a momentum
    run_length: dict[str, float] = {}  # arguments counted in steps, as shares of the run
    hidden_group: dict[str, Any] = {}  # options of the group of hidden matrices
    stacked_group: dict[str, Any] = {}  # laid over those for stacks of matrices, such as experts
    other_groups: dict[str, Any] = {}  # options of every other group
    passes: float  # elementwise passes over the parameters in a step: the fixed cost model
    matrix_products: float = 0  # products of a weight's size with a square of one of its sides, a step


class Card(Record):
    """A candidate: how to build it, what it can do and what it costs."""

    id: str
    origin: Literal["catalogue", "baseline", "user"] = "catalogue"
    name: str  # for people
    class_name: str  # in `optadvisor.optim`
    torch_class: str | None = None  # in `torch.optim`, if it does the whole job with the same arguments
    family: str
    purpose: str
    paper: str
    state_size: float  # parameter-sized tensors, under the probe's settings
    decay: Literal["decoupled", "coupled", "normalised", "none"]  # decoupled: w shrinks by lr × decay
    hyperparameters: dict[str, Hyperparameter]
    capabilities: Capabilities = Capabilities()
    probe: Probe

    @property
    def is_baseline(self) -> bool:
        return self.origin == "baseline"


# The user's own set-up. Their code builds it, and a profile fills in its name and its size.
YOUR_SETUP = Card(
    id="current",
    origin="baseline",
    name="your set-up",
    class_name="",
    family="yours",
    purpose="What you train with now.",
    paper="",
    state_size=0,
    decay="none",
    hyperparameters={},
    probe=Probe(start_lr=0, passes=7),  # taken to cost what AdamW does
)


@cache
def all_cards() -> dict[str, Card]:
    folder = files("optadvisor.knowledge") / "optimizers"
    cards = (Card(**tomllib.loads(file.read_text(encoding="utf-8"))) for file in folder.iterdir())
    return {found.id: found for found in sorted(cards, key=lambda found: found.id)}


def known_card(optimizer: str) -> Card:
    """A candidate as far as it is known without a profile."""
    return YOUR_SETUP if optimizer == YOUR_SETUP.id else card(optimizer)


def card(name: str) -> Card:
    """The card with this id, in any letter case."""
    wanted = name.strip().lower()
    if wanted in all_cards():
        return all_cards()[wanted]
    nearest = difflib.get_close_matches(wanted, all_cards(), n=3, cutoff=0.4)
    hint = f" The nearest are: {', '.join(nearest)}." if nearest else ""
    raise InputError(f"There is no optimizer called {name!r}.{hint} `optadvisor optimizers` lists them all.")
