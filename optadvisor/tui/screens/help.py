"""The keys, the steps and the terms."""

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from optadvisor.report.page import terms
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
    "switch": "A candidate beat the baseline on fresh seeds, by more than the noise.",
    "keep": "None did. The baseline is your own set-up, or else AdamW at 1e-3.",
    "unmeasured": "The budget was too small or nothing learned, so it is the guide's answer.",
    "unconfirmed": "A leader that has not yet met the baseline on fresh seeds.",
}


class HelpScreen(Dialog[None]):
    HEADING = "Help"
    AUTO_FOCUS = "VerticalScroll"

    def body(self) -> ComposeResult:
        parts = {"Keys": KEYS, "Steps": STEPS, "Verdicts": VERDICTS, "Terms": terms()}
        tables = {
            heading: labelled(((f"{name:<15}", text) for name, text in entries.items()), style="")
            for heading, entries in parts.items()
        }
        yield VerticalScroll(Static(headed(tables)))
