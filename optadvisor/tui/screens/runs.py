"""The stored runs."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.widgets import DataTable

from optadvisor.store.runs import RunSummary
from optadvisor.terminal.text import plain
from optadvisor.tui.core import Outcome
from optadvisor.tui.frame import BACK, Keys, Page, Words, button
from optadvisor.tui.screens.result import race, show
from optadvisor.tui.visit import Visit

LONGEST_NAME = 18


class RunsScreen(Page[None]):
    STEP = "Choose"
    AUTO_FOCUS = "DataTable"
    BINDINGS: ClassVar[Keys] = [BACK]

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self._runs: list[RunSummary] = []

    def subject(self) -> str:
        return ""

    def body(self) -> ComposeResult:
        yield Words("Stored runs", classes="title")
        yield Words("Reading…", id="hint", classes="lead")
        yield DataTable(cursor_type="row", classes="panel")
        yield Words(id="detail", classes="muted")
        yield Words(id="fault")

    def buttons(self) -> ComposeResult:
        yield button("Back", "back")
        yield button("Open", "open", is_main=True)

    def on_screen_resume(self) -> None:
        self.work(lambda _: self.visit.core.runs(), self._list)

    def _list(self, runs: list[RunSummary]) -> None:
        self._runs = runs
        hint = "Enter opens a run's result, or resumes a run that has none yet."
        self.say("hint", hint if runs else "There are none yet. Every race is stored here.")
        table = self.query_one(DataTable).clear(columns=True)
        table.add_columns("started", "model", "status", "result", "budget")
        for run in runs:
            name = plain(run.target or "")
            if len(name) > LONGEST_NAME and self.has_class("-narrow"):
                name = f"…{name[1 - LONGEST_NAME :]}"
            started = f"{run.created:%b %d %H:%M}" if run.created else ""
            result = f"{run.verdict}: {run.optimizer}" if run.verdict else ""
            table.add_row(*map(Text, (started, name, run.status, result, run.budget or "")))

    def on_data_table_row_highlighted(self, event: DataTable.RowHighlighted) -> None:
        if 0 <= event.cursor_row < len(self._runs):
            run = self._runs[event.cursor_row]
            self.say("detail", f"Run {run.id}")
            self.say("fault", run.error or "")

    def on_data_table_row_selected(self) -> None:
        self.action_open()

    def action_open(self) -> None:
        if not self._runs:
            return
        run, core = self._runs[self.query_one(DataTable).cursor_row], self.visit.core

        def go_on(outcome: Outcome | None) -> None:
            if outcome:
                show(self, outcome)
            else:
                race(self, lambda session: session.resume(core.open(run.id)), run.target or "")

        self.work(lambda _: core.outcome(run.id), go_on)
