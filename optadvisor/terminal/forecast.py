"""The forecast's picture in text: a bar for each option, and the baseline's score as a line through them."""

import math
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from optadvisor.report.picture import Bar, Picture
from optadvisor.terminal.text import plain
from optadvisor.wording import figure

LEAST_TRACK = 10
ODDS = "chance better"


@dataclass(frozen=True)
class _Columns:
    """The widths of a line's parts, and the place of a score on the track between them."""

    picture: Picture
    width: int

    @property
    def label(self) -> int:
        return min(max(cell_len(bar.label) for bar in self.picture.bars), self.width * 2 // 5)

    @property
    def score(self) -> int:
        return max(len(bar.score) for bar in self.picture.bars)

    @property
    def odds(self) -> int:
        return len(ODDS) if len(self.picture.bars) > 1 else 0

    @property
    def track(self) -> int:
        return max(self.width - self.label - self.score - self.odds - 6, LEAST_TRACK)

    def place(self, score: float) -> int:
        low, high, at = map(math.log if self.picture.is_log else float, (*self.picture.ends, score))
        return round((self.track - 1) * ((at - low) / (high - low) if high > low else 0.5))


@dataclass(frozen=True)
class BarLine:
    picture: Picture
    bar: Bar
    colour: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        columns, bar = _Columns(self.picture, options.max_width), self.bar
        line, middle, mark = "=o:" if options.ascii_only else "━●┊"
        track = [(" ", "")] * columns.track
        track[columns.place(self.picture.bars[-1].interval.score)] = (mark, "dim")
        for at in range(columns.place(bar.interval.low), columns.place(bar.interval.high) + 1):
            track[at] = (line, self.colour)
        track[columns.place(bar.interval.score)] = (middle, self.colour)
        figures = f"  {bar.score:>{columns.score}}  {bar.chance_better:>{columns.odds}}"
        label = Text(plain(bar.label))
        label.truncate(columns.label, overflow="ellipsis", pad=True)
        yield Text.assemble(label, "  ", *track, figures, no_wrap=True, overflow="crop")


@dataclass(frozen=True)
class Axis:
    picture: Picture

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        picture, columns = self.picture, _Columns(self.picture, options.max_width)
        low, high = (figure(end, picture.digits) for end in picture.ends)
        room = max(columns.track - len(low) - len(high), 1)
        middle = ("log scale" if room >= len(" log scale ") else "log") * picture.is_log
        odds = ODDS[: columns.odds].rjust(columns.score + columns.odds + 4)
        text = f"{'':{columns.label + 2}}{low}{middle.center(room)}{high}{odds}"
        yield Text(text, "dim", no_wrap=True, overflow="crop")
