"""The first screen: what to advise on. The others are imported when opened, so that it appears at once."""

import ast
from pathlib import Path
from typing import ClassVar

from rich.table import Column, Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from optadvisor.targets.source import built_in_probes
from optadvisor.terminal.text import headed, labelled
from optadvisor.tui.draft import Target
from optadvisor.tui.frame import STEPS, Keys, Page, Words, open_screen

FIRST_PROBES = ("digits", "rosenbrock", "cifar10-small")  # the quickest first
WAYS_IN = {
    "file": ("Open a file…", "Your own training script as it is, or a model file."),
    "starter": ("New file…", "Write a starter model file to put your model in."),
    "runs": ("Stored runs…", "Look at an earlier result, or resume a run."),
    "guide": ("Just the guide", "A shortlist from a few questions, with no training."),
    "catalogue": ("Optimizers…", "Browse the catalogue."),
}
MODEL_FILE = {
    "make_model()": "Returns your nn.Module.",
    "train_dataloader()": "Returns your batches, or a Dataset.",
    "compute_loss(model, batch)": "Returns the scalar to minimise.",
    "STEPS": "The length of the real run, in optimizer updates.",
    "configure_optimizers(…)": "Optional: your present set-up, as the one to beat.",
}


def _option(id: str, name: str, description: str) -> Option:
    row = Table.grid(Column(width=16, style="bold"), Column(ratio=1), expand=True)
    row.add_row(Text(name), Text(description))
    return Option(row, id)


def _probe_options() -> list[Option]:
    probes = built_in_probes()
    return [
        _option(name, name, ast.get_docstring(ast.parse(probes[name].read_bytes())) or "")
        for name in dict.fromkeys((*FIRST_PROBES, *probes))
    ]


class ChooseScreen(Page[None]):
    STEP = "Choose"
    AUTO_FOCUS = "OptionList"
    BINDINGS: ClassVar[Keys] = [
        Binding("f", "take('file')", "Open a file", id="file", tooltip=WAYS_IN["file"][1]),
        Binding("n", "take('starter')", "New file", id="starter", tooltip=WAYS_IN["starter"][1]),
        Binding("r", "take('runs')", "Stored runs", id="runs", tooltip=WAYS_IN["runs"][1]),
    ]

    def body(self) -> ComposeResult:
        yield Words("Which optimizer, with which settings, should I train this model with?", classes="title")
        yield Words("Choose a model. New here? Keep pressing Enter to see it all on digits.", classes="muted")
        with Horizontal(id="ways"):
            menu = OptionList(
                Option(Text("Built-in probes"), disabled=True),
                *_probe_options(),
                None,
                *(_option(way, *words) for way, words in WAYS_IN.items()),
                classes="panel",
            )
            menu.highlighted = 1
            yield menu
            with VerticalScroll(id="about", classes="panel", can_focus=False):
                about = {
                    "How it goes": labelled(STEPS.items(), style=""),
                    "With no script, a model file says this much": labelled(MODEL_FILE.items(), style=""),
                }
                yield Static(headed(about))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.action_take(str(event.option_id))

    def action_take(self, way: str) -> None:
        if way == "file":
            from optadvisor.tui.screens.files import FileDialog

            open_screen(self.app, FileDialog(), self._open)
        elif way == "starter":
            from optadvisor.tui.screens.starter import StarterDialog

            open_screen(self.app, StarterDialog(), self._open)
        elif way == "runs":
            from optadvisor.tui.screens.runs import RunsScreen

            open_screen(self.app, RunsScreen(self.visit))
        elif way == "guide":
            from optadvisor.tui.screens.guide import GuideScreen

            self.visit.draft.checked = None
            open_screen(self.app, GuideScreen(self.visit))
        elif way == "catalogue":
            from optadvisor.tui.screens.catalogue import CatalogueScreen

            open_screen(self.app, CatalogueScreen())
        else:
            self._check(way)

    def _open(self, path: Path | None) -> None:
        if path:
            self._check(str(path.absolute()))

    def _check(self, name: str) -> None:
        from optadvisor.tui.screens.check import CheckScreen

        open_screen(self.app, CheckScreen(self.visit, Target(name)))
