"""Loading the chosen model: what was understood, or the fault."""

import re
import shlex
from dataclasses import replace
from os.path import expanduser
from pathlib import Path
from threading import Event
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Button, LoadingIndicator, Select, Static

from optadvisor.errors import InputError
from optadvisor.targets.source import DEFAULT_BATCH_SIZE, built_in_probes
from optadvisor.terminal.text import labelled
from optadvisor.tui.draft import Checked, Target, whole_number
from optadvisor.tui.frame import BACK, Keys, Page, Words, button, field, open_screen
from optadvisor.tui.visit import Visit

_DATA = ("--data", "Data folder", "where CIFAR-10 is; leave it empty to download it")
PROBE_ARGUMENTS = {
    "rosenbrock": ("--b", "b", "the valley's steepness; 100 if empty"),
    "cifar10": _DATA,
    "cifar10-small": _DATA,
}
NEEDS_LENGTH = "How long is the real run? The best settings depend on it, so it is never guessed."

DIRECTIONS = (("lower is better", False), ("higher is better", True))

Facts = dict[str, list[str]]


def parse_length(text: str) -> tuple[int | None, float | None]:
    """Steps or epochs, from such as "3,000", "3000 steps" or "2.5 epochs"."""
    if not text:
        return None, None
    if match := re.fullmatch(r"(\d{1,12}|\d{1,3}([,_ ]\d{3}){1,3})\s*(steps?)?", text.lower()):
        return int(re.sub(r"\D", "", match[1])), None
    if match := re.fullmatch(r"(\d*\.?\d+)\s*epochs?", text.lower()):
        return None, float(match[1])
    raise InputError(f"{text!r} is not a length. Give steps, such as 3000, or epochs, such as 20 epochs.")


class CheckScreen(Page[None]):
    STEP = "Choose"
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[Keys] = [
        Binding("r,f5", "check", "Check again", id="check", tooltip="Load the file again, after an edit."),
        BACK,
    ]

    def __init__(self, visit: Visit, target: Target) -> None:
        super().__init__(visit)
        self._target = target
        self._asked = None if target.arguments else PROBE_ARGUMENTS.get(target.name)
        self._loaded: tuple[Target, Checked] | None = None
        self._loading: Target | None = None

    def subject(self) -> str:
        return Path(self._target.name).name

    def body(self) -> ComposeResult:
        target = self._target
        length = f"{target.epochs:g} epochs" if target.epochs else str(target.steps or "")
        yield Words(id="status", classes="title")
        with Vertical(id="fields"):
            if self._asked:
                yield field(self._asked[1], "arguments", hint=self._asked[2])
            elif target.arguments or target.name not in built_in_probes():
                yield field(
                    "Arguments",
                    "arguments",
                    shlex.join(target.arguments),
                    "as you would type them after the file's name",
                )
            yield field("Length", "length", length, "3000, or 20 epochs; the file's own if empty")
            hint = f"only where the file returns a Dataset; {DEFAULT_BATCH_SIZE} if empty"
            yield field("Batch size", "batch-size", str(target.batch_size or ""), hint).add_class(
                "of-model-file"
            )
            score = field("Score", "score", target.score or "", "the label that the script prints")
            directions = Select(DIRECTIONS, value=target.maximize, allow_blank=False, compact=True)
            yield Horizontal(score, directions, classes="field of-script")
        with VerticalScroll(id="found", classes="panel"):
            yield LoadingIndicator()
            yield Words(id="fault")
            yield Static(id="facts")

    def buttons(self) -> ComposeResult:
        yield button("Back", "back")
        yield button("Continue", "go_on", is_main=True)

    def begin(self) -> None:
        self._offer_fields(self._target)
        if self._asked:
            self._show("This probe takes an argument. Press Enter to load it.", "Load it", "#arguments")
        else:
            self.action_check()

    def on_input_submitted(self) -> None:
        self.action_go_on()

    def _entered(self) -> Target:
        text = self.typed("arguments") if self.query("#arguments") else ""
        if self._asked and text:
            text = shlex.quote(f"{self._asked[0]}={expanduser(text)}")  # noqa: PTH111
        try:
            arguments = shlex.split(text)
        except ValueError as error:
            raise InputError(f"The arguments cannot be read: {error}.") from error
        steps, epochs = parse_length(self.typed("length"))
        return replace(
            self._target,
            arguments=tuple(arguments),
            steps=steps,
            epochs=epochs,
            batch_size=whole_number(self.typed("batch-size"), "The batch size"),
            score=self.typed("score") or None,
            maximize=bool(self.query_one(Select).selection),
        )

    def action_check(self) -> None:
        visit = self.visit
        try:
            target = self._entered()
        except InputError as error:
            self._refuse(error)
            return

        def load(stop: Event) -> tuple[Checked, Facts]:
            checked = visit.core.check(target.source(), visit.draft.device, stop)
            return checked, visit.core.understood(checked)

        self._loaded, self._loading = None, target
        self._offer_fields(target)
        self.query_one("#facts", Static).update()
        self._show("Loading the model and its data, and taking a step…", "Continue", "#go_on")
        self.work(load, lambda found: self._understood(target, *found))

    def _offer_fields(self, target: Target) -> None:
        """Those that suit the file as it now is, and any that holds something which must be taken out."""
        is_script = target.is_script
        self.query_one(".of-script").display = is_script or bool(target.score or target.maximize)
        self.query_one(".of-model-file").display = not is_script or target.batch_size is not None

    def _understood(self, target: Target, checked: Checked, facts: Facts) -> None:
        self._loaded, self._loading = (target, checked), None
        pairs = [
            ("" if at else label, line) for label, lines in facts.items() for at, line in enumerate(lines)
        ]
        self.query_one("#facts", Static).update(labelled(pair for pair in pairs if pair[1]))
        if checked.profile.steps:
            self._show(
                f"{self.subject()} is ready to race. This is what was understood.", "Continue", "#go_on"
            )
        else:
            self._show(NEEDS_LENGTH, "Continue", "#length")

    def fail(self, error: Exception) -> None:
        self._loading = None
        self._show("It could not be loaded. Put it right, then press r to try again.", "Try again", "#go_on")
        super().fail(error)

    def _refuse(self, error: InputError) -> None:
        """A field is at fault, not the file, so the cursor stays where it is."""
        super().fail(error)

    def _show(self, status: str, next_step: str, focus: str) -> None:
        self.say("status", status)
        self.say("fault", "")
        self.query_one(LoadingIndicator).display = self._loading is not None
        self.query_one("#go_on", Button).label = next_step
        self.query_one(focus).focus()

    def action_go_on(self) -> None:
        try:
            target = self._entered()
            checked = self._still_valid(target)
        except InputError as error:
            self._refuse(error)
            return
        if checked is None:
            if target != self._loading:
                self.action_check()
        elif checked.profile.steps is None:
            self._show(NEEDS_LENGTH, "Continue", "#length")
        else:
            self.say("fault", "")
            from optadvisor.tui.screens.guide import GuideScreen

            self.visit.draft.checked = checked
            open_screen(self.app, GuideScreen(self.visit))

    def _still_valid(self, target: Target) -> Checked | None:
        """What was loaded, if the fields have not changed since. New steps alone need no second load."""
        if self._loaded is None:
            return None
        loaded, checked = self._loaded
        if target == loaded:
            return checked
        # A script's schedule is read at the run's length.
        if checked.profile.script or target.steps is None or target != replace(loaded, steps=target.steps):
            return None
        profile = checked.profile.model_copy(update={"steps": target.steps})
        return replace(checked, source=target.source(), profile=profile)
