"""Writing a starter model file."""

from pathlib import Path
from typing import get_args

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Label, Select

from optadvisor.errors import InputError
from optadvisor.starters import Template, write_starter
from optadvisor.tui.frame import Dialog, Words, button, field


class StarterDialog(Dialog[Path]):
    DEFAULT_CLASSES = "small"
    HEADING = "Write a starter model file"
    AUTO_FOCUS = "Input"

    def body(self) -> ComposeResult:
        yield Words("Put your own model, data and loss in it, then check it again.", classes="lead")
        yield field("File", "path", "model.py")
        with Horizontal(classes="field"):
            yield Label("Template")
            yield Select.from_values(get_args(Template), allow_blank=False, compact=True)

    def buttons(self) -> ComposeResult:
        yield button("Cancel", "back")
        yield button("Write it", "write", is_main=True)

    def on_input_submitted(self) -> None:
        self.action_write()

    def action_write(self) -> None:
        name, template = self.typed("path"), self.query_one(Select).value

        def write(_: object) -> Path:
            if (path := Path(name).expanduser()).is_file():
                raise InputError(f"{path} already exists. Choose another name, or open that file.")
            write_starter(path, template)  # type: ignore[arg-type]
            return path

        self.work(write, self.close)
