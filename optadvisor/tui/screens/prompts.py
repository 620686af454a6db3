"""Small questions that interrupt a screen."""

import math
from pathlib import Path

from textual.app import ComposeResult

from optadvisor.errors import InputError
from optadvisor.request import Budget
from optadvisor.tui.frame import Dialog, Words, button, field
from optadvisor.verdict.result import Cost
from optadvisor.wording import duration


class BudgetDialog(Dialog[Budget]):
    HEADING = "More budget"
    AUTO_FOCUS = "Input"

    def __init__(self, cost: Cost) -> None:
        super().__init__()
        self._cost = cost

    def body(self) -> ComposeResult:
        used = f"{self._cost.runs:.3g}x and {duration(self._cost.seconds)}"
        yield Words(f"This run has used {used}. Give a new total; what was measured counts.", classes="lead")
        yield field("Budget", "budget", f"{max(10, math.ceil(2 * self._cost.runs))}x", "20x, or 10m")

    def buttons(self) -> ComposeResult:
        yield button("Cancel", "back")
        yield button("Race on", "go_on", is_main=True)

    def on_input_submitted(self) -> None:
        self.action_go_on()

    def action_go_on(self) -> None:
        try:
            self.close(Budget.parse(self.typed("budget")))
        except InputError as error:
            self.fail(error)


class ReplaceDialog(Dialog[bool]):
    HEADING = "Replace the file?"
    AUTO_FOCUS = "#back"

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def body(self) -> ComposeResult:
        yield Words(f"{self._path} already exists.")

    def buttons(self) -> ComposeResult:
        yield button("Keep it", "back")
        yield button("Replace it", "replace")

    def action_replace(self) -> None:
        self.close(True)
