"""`optadvisor optimizers`: the catalogue, or one card."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from optadvisor.cli.options import Json
from optadvisor.wording import rate

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.table import Table

    from optadvisor.catalog.cards import Card, SearchRange

CAPABILITY_NOTES = {
    "sparse_gradients": "takes sparse gradients as they are (torch's class, at zero weight decay)",
    "needs_full_batches": "needs full batches",
    "needs_no_schedule": "needs no schedule",
    "averages_weights": "call its eval() before scoring or saving, and its train() after",
    "needs_matrices": "helps only models with hidden matrices",
    "finds_own_rate": "finds its own rate; lr multiplies it",
}


def optimizers(
    name: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show this optimizer's card.")] = None,
    as_json: Json = False,
) -> None:
    """List the optimizers, or show one's card."""
    from rich.console import Console

    from optadvisor.catalog.cards import all_cards, card

    cards = list(all_cards().values()) if name is None else [card(name)]
    if as_json:
        records = [found.model_dump(mode="json") for found in cards]
        print(json.dumps(records if name is None else records[0], indent=2, allow_nan=False))
    else:
        parts = _catalogue(cards) if name is None else _card(cards[0])
        Console(markup=False, highlight=False).print(*parts, sep="\n")


def _table(*headings: str) -> "Table":
    from rich.table import Column, Table

    columns = (Column(heading, overflow="fold") for heading in headings)
    return Table(*columns, box=None, pad_edge=False, show_header=any(headings))


def _catalogue(cards: list["Card"]) -> list["RenderableType"]:
    table = _table("id", "family", "state", "what it is for")
    for found in sorted(cards, key=lambda found: found.family):
        table.add_row(found.id, found.family, f"{found.state_size:g}x", found.purpose)
    return [
        table,
        "",
        "State is the optimizer's memory, in multiples of the weights.",
        "`optadvisor optimizers ID` shows a card.",
        "`optadvisor recommend TARGET --optimizers a,b,c` races any of them.",
    ]


def _card(found: "Card") -> list["RenderableType"]:
    classes = [f"optadvisor.optim.{found.class_name}"]
    if found.torch_class:
        classes.append(f"torch.optim.{found.torch_class}")
    notes = [note for key, note in CAPABILITY_NOTES.items() if getattr(found.capabilities, key)]
    if not found.capabilities.shardable:
        notes.append("needs whole tensors, so it cannot be sharded")
    start = [f"lr={rate(found.probe.start_lr)}"]
    start += [f"{key}={_value(value)}" for key, value in found.probe.settings.items()]
    start += [f"{key}={share:.0%} of the run" for key, share in found.probe.run_length.items()]

    facts = _table("", "")
    facts.add_row("Family", found.family)
    facts.add_row("Paper", found.paper)
    facts.add_row("Class", " or ".join(classes))
    facts.add_row("State", f"{found.state_size:g}x the weights")
    facts.add_row("Races from", ", ".join(start))
    if notes:
        facts.add_row("Notes", "\n".join(notes))

    settings = _table("setting", "default", "searched", "meaning")
    for key, entry in found.hyperparameters.items():
        settings.add_row(key, _value(entry.default), "\n".join(map(_range, entry.search)), entry.meaning)
    return [f"{found.name} ({found.id})", found.purpose, "", facts, "", settings]


def _value(value: object) -> str:
    if isinstance(value, list):
        return f"({', '.join(map(_value, value))})"
    if isinstance(value, float):
        return rate(value) if 0 < value < 0.01 else f"{value:g}"
    return str(value)


def _range(search: "SearchRange") -> str:
    element = "" if search.index is None else f"[{search.index}] "
    return f"{element}{_value(search.low)} to {_value(search.high)}"
