"""The catalogue of optimizers, and one card."""

from rich.console import RenderableType
from rich.table import Column, Table

from optadvisor.catalog.cards import Card, SearchRange
from optadvisor.wording import rate

CAPABILITY_NOTES = {
    "sparse_gradients": "takes sparse gradients as they are (torch's class, at zero weight decay)",
    "complex_weights": "takes complex weights",
    "needs_full_batches": "needs full batches",
    "needs_no_schedule": "needs no schedule",
    "averages_weights": "call its eval() before scoring or saving, and its train() after",
    "needs_matrices": "helps only models with hidden matrices",
    "finds_own_rate": "finds its own rate; lr multiplies it",
}


def _table(*headings: str) -> Table:
    columns = (Column(heading, overflow="fold") for heading in headings)
    return Table(*columns, box=None, pad_edge=False, show_header=any(headings))


def catalogue_parts(cards: list[Card]) -> list[RenderableType]:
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


def card_parts(found: Card) -> list[RenderableType]:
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


def _range(search: SearchRange) -> str:
    element = "" if search.index is None else f"[{search.index}] "
    return f"{element}{_value(search.low)} to {_value(search.high)}"
