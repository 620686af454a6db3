"""The optimizers' cards."""

from typing import ClassVar

from rich.console import Group
from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from optadvisor.catalog.cards import all_cards, card
from optadvisor.terminal.cards import card_parts
from optadvisor.terminal.text import defined
from optadvisor.tui.frame import Dialog, Keys, field


def _as_paragraphs(settings: Table) -> Group:
    """Four columns have no room beside the list on a narrow screen."""
    entries = {}
    for name, default, searched, meaning in zip(*(column.cells for column in settings.columns), strict=True):
        search = f"; searched {', '.join(str(searched).splitlines())}" if searched else ""
        entries[str(name)] = f"{meaning}. Default {default}{search}."
    return defined(entries)


class CatalogueScreen(Dialog[None]):
    HEADING = "Optimizers"
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[Keys] = [
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
    ]

    def body(self) -> ComposeResult:
        yield field("Search", "search", hint="a name, a family or a word; ↑↓ choose, PgDn scrolls")
        with Horizontal(id="cards"):
            yield OptionList()
            yield VerticalScroll(Static(id="card"))

    def begin(self) -> None:
        self.on_input_changed()

    def on_input_changed(self) -> None:
        wanted = self.typed("search").lower()
        found = [
            entry
            for entry in all_cards().values()
            if wanted in f"{entry.id} {entry.name} {entry.family} {entry.purpose}".lower()
        ]
        found.sort(key=lambda entry: wanted not in entry.id)
        names = self.query_one(OptionList).set_options(Option(entry.id, entry.id) for entry in found)
        names.highlighted = 0 if found else None
        self.query_one("#card", Static).update("" if found else "No optimizer matches.")

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        if event.option in event.option_list.options:
            title, *parts, settings = card_parts(card(str(event.option_id)))
            assert isinstance(settings, Table)
            parts.append(_as_paragraphs(settings) if self.has_class("-narrow") else settings)
            self.query_one("#card", Static).update(Group(Text(str(title), "bold"), *parts))
            self.query_one(VerticalScroll).scroll_home(animate=False)

    def action_move(self, direction: int) -> None:
        names = self.query_one(OptionList)
        (names.action_cursor_down if direction > 0 else names.action_cursor_up)()

    def action_page(self, direction: int) -> None:
        pane = self.query_one(VerticalScroll)
        pane.scroll_relative(y=direction * pane.size.height, animate=False)
