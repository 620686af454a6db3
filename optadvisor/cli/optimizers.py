"""`optadvisor optimizers`: the catalogue, or one card."""

from typing import Annotated

import typer

from optadvisor.cli.options import Json
from optadvisor.files import strict_json


def optimizers(
    name: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show this optimizer's card.")] = None,
    as_json: Json = False,
) -> None:
    """List the optimizers, or show one's card."""
    from rich.console import Console

    from optadvisor.catalog.cards import all_cards, card
    from optadvisor.terminal.cards import card_parts, catalogue_parts

    cards = list(all_cards().values()) if name is None else [card(name)]
    if as_json:
        print(strict_json(cards if name is None else cards[0]))
    else:
        parts = catalogue_parts(cards) if name is None else card_parts(cards[0])
        Console(markup=False, highlight=False).print(*parts, sep="\n")
