"""The two themes, and the memory of which was last used."""

from contextlib import suppress

from textual.theme import Theme

from optadvisor.errors import AdvisorError
from optadvisor.files import home, write_atomically

DARK = Theme(
    "optadvisor-dark",
    primary="#3b74d9",
    secondary="#7c8aa5",
    accent="#5cc8e8",
    success="#4ec28a",
    warning="#e8b04e",
    error="#ef6f7b",
    foreground="#dde3ee",
    background="#12161f",
    surface="#1d2431",
    panel="#283145",
    variables={"footer-key-foreground": "#5cc8e8", "button-focus-text-style": "bold"},
)
LIGHT = Theme(
    "optadvisor-light",
    primary="#2563eb",
    secondary="#64748b",
    accent="#0e7490",
    success="#15803d",
    warning="#b45309",
    error="#c0263a",
    foreground="#172033",
    background="#fbfcfe",
    surface="#e9edf4",
    panel="#dbe2ee",
    dark=False,
    variables={"footer-key-foreground": "#0e7490", "button-focus-text-style": "bold"},
)
# Mid-tones, which read on both backgrounds.
LINE_COLOURS = ("#3b8cf6", "#f07c1c", "#22a95c", "#b06cf5", "#ec4f9d", "#10a9c4", "#c39a10", "#ee5050")
BASELINE_COLOUR = "#8791a3"


def line_colour(place: int | None) -> str:
    return BASELINE_COLOUR if place is None else LINE_COLOURS[place % len(LINE_COLOURS)]


def remembered_theme() -> str | None:
    with suppress(OSError, ValueError):
        return (home() / "theme").read_text(encoding="utf-8")
    return None


def remember_theme(name: str) -> None:
    with suppress(OSError, AdvisorError):  # not worth a message
        home().mkdir(parents=True, exist_ok=True)
        write_atomically(home() / "theme", name)
