"""Previewing, saving and copying the settings or the report."""

from os.path import expanduser, isfile, splitext
from pathlib import Path
from typing import ClassVar, NamedTuple

from rich.syntax import Syntax
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widgets import Input, Label, Select, Static

from optadvisor.report.advice import Advice
from optadvisor.report.files import edits_to_make, export_file, export_text
from optadvisor.report.options import Offer, offers
from optadvisor.terminal.text import plain
from optadvisor.trials.values import Settings
from optadvisor.tui.frame import BACK, Keys, Page, Words, button, field, open_screen
from optadvisor.tui.screens.prompts import ReplaceDialog
from optadvisor.tui.visit import Visit
from optadvisor.wording import rate

FORMATS = {".py": "Python module", ".json": "JSON", ".html": "HTML report"}
FIRST_NAMES = {".py": "optimizer.py", ".json": "optimizer.json", ".html": "report.html"}
LEXERS = {".py": "python", ".json": "json", ".html": "text"}
REPORT = """One page that works offline and can be sent to a colleague. It opens with:

{advice.headline}
{advice.confidence}

Then come the options, the reasons and limits, the tables and charts, and how to run it again."""


class Choice(NamedTuple):
    """Which settings to export. With neither, the recommendation."""

    optimizer: str | None = None
    option: str | None = None


def _choice_of(offer: Offer) -> Choice:
    return (
        Choice(offer.option.recommendation.optimizer)
        if offer.is_runner_up
        else Choice(option=offer.option.id)
    )


def _choices(advice: Advice) -> dict[Choice, str]:
    """The recommendation, the other options, and then each other candidate's best settings."""
    best = advice.recommendation
    choices = {Choice(): f"{best.name}, lr {rate(best.lr)} (recommended)"}
    listed: list[Settings] = [best]
    for offer in offers(advice):
        if not offer.is_recommended:
            settings = offer.option.recommendation
            choices[_choice_of(offer)] = f"{settings.name}, lr {rate(settings.lr)} ({offer.title.lower()})"
            listed.append(settings)
    seen = {(settings.optimizer, settings.lr) for settings in listed}
    for entry in advice.candidates:
        if entry.status == "ok" and entry.settings and (entry.optimizer, entry.settings.lr) not in seen:
            choices.setdefault(Choice(entry.optimizer), f"{entry.name}, lr {rate(entry.settings.lr)}")
    return choices


class ExportScreen(Page[None]):
    STEP = "Export"
    AUTO_FOCUS = "#save"
    BINDINGS: ClassVar[Keys] = [
        Binding("s,ctrl+s", "save", "Save", id="save", tooltip="Write the file."),
        Binding("c", "copy", "Copy", id="copy", tooltip="Copy the file's text."),
        Binding(
            "x", "copy_command", "Copy command", False, id="command", tooltip="Copy the equivalent command."
        ),
        Binding("f", "format", "Format", id="format", tooltip="Python, JSON or the HTML report."),
        Binding("up,pageup", "scroll_preview(-1)", show=False),
        Binding("down,pagedown", "scroll_preview(1)", show=False),
        BACK,
    ]

    def __init__(self, visit: Visit, advice: Advice, offer: Offer | None) -> None:
        super().__init__(visit)
        self._advice, self._first = advice, _choice_of(offer) if offer else Choice()

    def subject(self) -> str:
        return self._advice.request.source.name

    def body(self) -> ComposeResult:
        settings = [(Content(plain(label)), name) for name, label in _choices(self._advice).items()]
        formats = [(name, suffix) for suffix, name in FORMATS.items()]
        with Horizontal(classes="field"):
            yield Label("Format")
            yield Select(formats, allow_blank=False, compact=True, id="format")
            yield Label("Settings", id="settings-label")
            yield Select(settings, value=self._first, allow_blank=False, compact=True, id="optimizer")
        yield field("File", "path", FIRST_NAMES[".py"])
        yield VerticalScroll(Static(id="preview"), classes="panel")
        yield Words(id="fault")
        yield Words(id="done")
        yield Words(f"$ {self.visit.draft.command(self._advice.request)}", id="command")

    def buttons(self) -> ComposeResult:
        yield button("Back", "back")
        yield button("Copy the command", "copy_command")
        yield button("Copy", "copy")
        yield button("Save", "save", is_main=True)

    def begin(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._preview())

    @property
    def _suffix(self) -> str:
        return str(self.query_one("#format", Select).value)

    @property
    def _choice(self) -> Choice:
        return self.query_one("#optimizer", Select).selection or Choice()

    def action_format(self) -> None:
        suffixes = list(FORMATS)
        self.query_one("#format", Select).value = suffixes[(suffixes.index(self._suffix) + 1) % len(suffixes)]

    def action_scroll_preview(self, direction: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=3 * direction, animate=False)

    def on_select_changed(self) -> None:
        name, suffix = self.typed("path"), self._suffix
        stem, typed_suffix = splitext(name)  # noqa: PTH122
        if typed_suffix.lower() != suffix:
            is_ours = name in FIRST_NAMES.values() or not name
            self.query_one(Input).value = FIRST_NAMES[suffix] if is_ours else stem + suffix
        self.query_one("#optimizer").disabled = suffix == ".html"  # the report has them all
        self._preview()

    def on_input_changed(self) -> None:
        if (suffix := Path(self.typed("path")).suffix.lower()) in FORMATS:
            self.query_one("#format", Select).value = suffix

    def on_input_submitted(self) -> None:
        self.action_save()

    def _preview(self) -> None:
        advice, suffix, choice = self._advice, self._suffix, self._choice
        theme = "github-dark" if self.app.current_theme.dark else "default"
        background = self.app.theme_variables["background"] if not self.app.current_theme.ansi else "default"

        def highlight(_: object) -> Syntax:
            text = REPORT.format(advice=advice) if suffix == ".html" else export_text(advice, suffix, *choice)
            return Syntax(
                plain(text), LEXERS[suffix], theme=theme, word_wrap=True, background_color=background
            )

        self.work(highlight, self.query_one("#preview", Static).update, group="preview")

    def action_save(self) -> None:
        path = Path(expanduser(self.typed("path")))  # noqa: PTH111
        if isfile(path):  # noqa: PTH113
            open_screen(
                self.app, ReplaceDialog(path), lambda agreed: self._save(path, True) if agreed else None
            )
        else:
            self._save(path, False)

    def _save(self, path: Path, force: bool) -> None:
        choice = self._choice

        def saved(_: None) -> None:
            edits = edits_to_make(self._advice, path, *choice)
            self._report(" ".join([f"Wrote {path}.", *edits]))
            self.visit.parting_words = plain(
                "\n- ".join([f"Wrote {path} from run {self._advice.run}.", *edits])
            )

        self._report("Writing…")
        self.work(lambda _: export_file(self._advice, path, **choice._asdict(), force=force), saved)

    def action_copy(self) -> None:
        suffix, choice = self._suffix, self._choice
        self.work(lambda _: export_text(self._advice, suffix, *choice), self._copy, group="copy")

    def action_copy_command(self) -> None:
        self._copy(self.visit.draft.command(self._advice.request))

    def _copy(self, text: str) -> None:
        self.app.copy_to_clipboard(text)
        self._report("Copied, if your terminal lets programs use the clipboard.")

    def _report(self, done: str) -> None:
        self.say("fault", "")
        self.say("done", done)

    def fail(self, error: Exception) -> None:
        self.say("done", "")
        super().fail(error)
