"""Text laid out for a terminal. Whatever is passed in is shown as it is, never as markup."""

from collections.abc import Iterable, Mapping

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text


def plain(text: object) -> str:
    """Without the colour codes and control characters that a user's error or file name may hold."""
    return "".join(c if c.isprintable() or c == "\n" else " " for c in Text.from_ansi(str(text)).plain)


def labelled(pairs: Iterable[tuple[str, str]], style: str = "bold", gap: int = 2) -> Table:
    """Labels on the left, and beside each its text, wrapped."""
    table = Table.grid(Column(style=style, no_wrap=True), Column(overflow="fold"), padding=(0, gap, 0, 0))
    for label, text in pairs:
        table.add_row(Text(plain(label)), Text(plain(text)))
    return table


def bullets(sentences: Iterable[str]) -> Table:
    return labelled((("•", sentence) for sentence in sentences), style="dim", gap=1)


def defined(terms: Mapping[str, str], style: str = "") -> Group:
    """A paragraph for each term, which suits a narrow pane better than two columns."""
    return Group(
        *(Text.assemble((f"{term}: ", "bold"), meaning, style=style) for term, meaning in terms.items())
    )


def headed(parts: Mapping[str, RenderableType]) -> Group:
    """Each part under its heading."""
    lines = [line for heading, part in parts.items() for line in (Text(), Text(plain(heading), "bold"), part)]
    return Group(*lines[1:])
