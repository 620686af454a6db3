"""The keys, the steps and the terms."""

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from optadvisor.report.terms import glossary
from optadvisor.terminal.text import headed, labelled
from optadvisor.tui.frame import STEPS, Dialog

KEYS = {
    "enter": "Take the highlighted choice, or press the highlighted button.",
    "esc": "Go back. In a race, stop early and keep what was measured.",
    "tab, shift+tab": "Move among the fields, lists and buttons. So does the mouse.",
    "? or F1": "This help. In a text field, use the F keys.",
    "o or F2": "The catalogue of optimizers.",
    "t or F3": "Light or dark.",
    "ctrl+p": "The command palette: all that can be done on the screen.",
    "q or ctrl+q": "Quit. Runs are stored, and a stopped one can be resumed.",
}
VERDICTS = {
    "switch": "The forecast gives other settings a high chance of a gain that matters in your full run.",
    "keep": "Your own set-up, or else AdamW at 1e-3, was compared with the others, and stood.",
    "unmeasured": "Nothing could be proven. You get your own set-up, or else the best guess.",
}
OPTIONS = {
    "best": "The best result after your number of steps.",
    "smallest change": "Your own optimizer and schedule, at a better rate and decay.",
    "fastest": "The best result in the time that your run takes now.",
}


class HelpScreen(Dialog[None]):
    HEADING = "Help"
    AUTO_FOCUS = "VerticalScroll"

    def body(self) -> ComposeResult:
        parts = {"Keys": KEYS, "Steps": STEPS, "Verdicts": VERDICTS, "Options": OPTIONS, "Terms": glossary()}
        tables = {
            heading: labelled(((f"{name:<15}", text) for name, text in entries.items()), style="")
            for heading, entries in parts.items()
        }
        yield VerticalScroll(Static(headed(tables)))
