"""The forecast as a picture, whose bars are the options to choose among."""

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from optadvisor.report.advice import Advice
from optadvisor.report.options import Offer, offer_sentence
from optadvisor.report.picture import Bar, Picture
from optadvisor.terminal.forecast import Axis, BarLine
from optadvisor.terminal.text import plain
from optadvisor.tui.frame import Words
from optadvisor.tui.themes import line_colour


class Forecasts(Vertical):
    _bars: tuple[Bar, ...] = ()

    def compose(self) -> ComposeResult:
        yield OptionList(compact=True)
        yield Static(id="axis")
        yield Words(id="option")

    def show(self, advice: Advice, picture: Picture | None) -> None:
        self._advice, self._bars = advice, tuple(picture.bars) if picture else ()
        menu = self.query_one(OptionList).clear_options()
        if picture is None:
            return
        self._caption = picture.caption + " ↑↓ choose." * (len(self._bars) > 1)
        self.border_title = Content(plain(picture.title))
        recommended = next(bar for bar in self._bars if bar.offer is None or bar.offer.is_recommended)
        for bar in self._bars:
            line = BarLine(picture, bar, line_colour(bar.colour))
            menu.add_option(Option(line, disabled=not (bar.offer or bar is recommended)))
        menu.highlighted = self._bars.index(recommended)
        self.query_one("#axis", Static).update(Axis(picture))

    @property
    def chosen(self) -> Offer | None:
        """The option under the cursor. None for the recommendation."""
        place = self.query_one(OptionList).highlighted
        offer = None if place is None else self._bars[place].offer
        return None if offer is None or offer.is_recommended else offer

    def on_option_list_option_highlighted(self) -> None:
        offer = self.chosen
        self.query_one(Words).say(offer_sentence(offer, self._advice) if offer else self._caption)
