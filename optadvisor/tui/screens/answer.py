"""The guide's answer, for those who stop before measuring."""

import shlex
from typing import ClassVar

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from optadvisor.catalog.cards import card
from optadvisor.guide.tree import consult
from optadvisor.terminal.text import bullets, headed, labelled
from optadvisor.tui.frame import BACK, Keys, Page, Words, button, open_screen
from optadvisor.tui.screens.plan import PlanScreen
from optadvisor.wording import listed


class AnswerScreen(Page[None]):
    STEP = "Guide"
    AUTO_FOCUS = "VerticalScroll"
    BINDINGS: ClassVar[Keys] = [("enter", "go_on", "Measure it"), BACK]

    def body(self) -> ComposeResult:
        answers = self.visit.draft.answers()
        guidance = consult(answers)
        if not guidance.in_scope:
            yield Words("None of these optimizers fits.", classes="title")
            yield Words(guidance.remedies[0].cited, classes="panel")
            return
        names = [card(name).name for name in guidance.shortlist]
        reasons = [
            (card(reason.optimizer).name, f"{reason.cited} {guidance.cautions.get(reason.optimizer, '')}")
            for reason in guidance.reasons
        ]
        command = shlex.join(["optadvisor", "guide", *answers.as_flags()])
        self.visit.parting_words = f"The guide suggests {listed(names)}. For its reasons: {command}"
        parts: dict[str, RenderableType] = {
            "Shortlist, best first": labelled(reasons),
            "Keep in mind": bullets(note.cited for note in (*guidance.remedies, *guidance.sanity_checks)),
            "The same from the command line": Text(command),
        }
        yield Words(f"The guide's answer: start with {names[0]}.", classes="title")
        yield Words("It follows from your answers alone. Nothing was measured on a model.", classes="lead")
        yield VerticalScroll(Static(headed(parts)), classes="panel")

    def buttons(self) -> ComposeResult:
        draft = self.visit.draft
        yield button("Back", "back")
        if self.check_action("go_on", ()):
            yield button("Measure it" if draft.checked else "Measure it on a model", "go_on", is_main=True)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "go_on" or not self.visit.draft.answers().no_gradients

    def action_go_on(self) -> None:
        if self.visit.draft.checked:
            open_screen(self.app, PlanScreen(self.visit))
        else:
            self.action_start_over()
