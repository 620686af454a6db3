"""Answering "is training unstable?" from the user's own loss logs."""

import shlex
from os.path import exists, expanduser

from rich.console import Group
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from optadvisor.diagnose.diagnosis import Diagnosis, diagnose
from optadvisor.diagnose.read import PIPE
from optadvisor.errors import InputError
from optadvisor.terminal.plot import loss_plot
from optadvisor.terminal.text import bullets, plain
from optadvisor.tui.frame import Dialog, Words, button, field


def _paths(text: str) -> list[str]:
    """One path, even with spaces in it, or several as a shell would take them."""
    try:
        paths = [text] if exists(expanduser(text)) else shlex.split(text)  # noqa: PTH110, PTH111
    except ValueError as error:
        raise InputError(f"The paths cannot be read: {error}.") from error
    if str(PIPE) in paths:
        raise InputError("The app cannot read a pipe. Name a file or a folder.")
    return paths


class DiagnoseDialog(Dialog[bool]):
    HEADING = "Is training unstable? Ask your logs"
    AUTO_FOCUS = "Input"

    def __init__(self) -> None:
        super().__init__()
        self._is_unstable: bool | None = None

    def body(self) -> ComposeResult:
        yield field("Logs", "logs", hint="files or run folders; several count as seeds")
        yield field("Column", "column", hint="only if the training loss cannot be told")
        with VerticalScroll():
            yield Words(id="behavior", classes="title")
            formats = "Console output, CSV, JSON, Lightning, Trainer, TensorBoard, MLflow or a W&B export."
            yield Static(formats, id="evidence")

    def buttons(self) -> ComposeResult:
        yield button("Cancel", "back")
        yield button("Read them", "read")
        yield button("Use this answer", "use", is_main=True)

    def begin(self) -> None:
        self.query_one("#use").display = False

    def on_input_submitted(self) -> None:
        self.action_read()

    def action_read(self) -> None:
        logs, column = self.typed("logs"), self.typed("column") or None
        self.query_one("#use").display = False
        self.query_one("#evidence", Static).update()
        self.say("fault", "")
        self.say("behavior", "Reading…")
        self.work(lambda _: diagnose(_paths(logs), column), self._show)

    def fail(self, error: Exception) -> None:
        self.say("behavior", "")
        super().fail(error)

    def _show(self, found: Diagnosis) -> None:
        steps, losses = ({plain(name): line for name, line in side.items()} for side in found.plotted())
        plot = loss_plot(losses, 200, 8 if self.has_class("-short") else 18, steps=steps, smooth=False)
        read = [f"Read column {run.column!r} of {run.name}. {' '.join(run.notes)}" for run in found.runs]
        notes = bullets(
            [*(note.cited for note in found.advice), *read, f"To measure what helps: {found.command}"]
        )
        evidence = Text(plain(" ".join([found.evidence, *found.findings])))
        self.query_one("#evidence", Static).update(Group(evidence, plot, notes))
        if found.too_few_points:
            self.say("behavior", "There are too few points to judge.")
            return
        self._is_unstable = found.unstable
        self.say("behavior", f"{'Yes' if found.unstable else 'No'}, it is {found.headline}. {found.meaning}")
        self.query_one("#use").display = True
        self.query_one("#use").focus()

    def action_use(self) -> None:
        self.close(self._is_unstable)
