"""Small questions that interrupt a screen."""

import math
import shlex
from pathlib import Path

from textual.app import ComposeResult

from optadvisor.errors import InputError
from optadvisor.files import check_writable
from optadvisor.report.advice import Advice
from optadvisor.report.budgets import BUDGET_TERMS, budget, budget_table, larger_budgets
from optadvisor.report.commands import option_words
from optadvisor.report.settings import describe
from optadvisor.report.unmeasured import is_meaningless
from optadvisor.request import Budget
from optadvisor.session.events import Verifying
from optadvisor.tui.frame import Dialog, Words, button, field
from optadvisor.verdict.result import Option
from optadvisor.wording import duration, sentence


class BudgetDialog(Dialog[Budget]):
    DEFAULT_CLASSES = "small"
    HEADING = "More budget"
    AUTO_FOCUS = "Input"

    def __init__(self, advice: Advice) -> None:
        super().__init__()
        self._advice = advice

    def body(self) -> ComposeResult:
        cost, larger = self._advice.cost, larger_budgets(self._advice)
        used = f"{cost.runs:.2g}x (times your run's steps) and {duration(cost.seconds)}"
        yield Words(f"This run has used {used}. Give a new total; what was measured counts.", classes="lead")
        if larger and not is_meaningless(self._advice):
            yield Words(budget_table([*filter(None, [self._advice.prospect]), *larger]))
            yield Words(BUDGET_TERMS[1], classes="lead")
        suggested = budget(larger[0]) if larger else f"{max(10, math.ceil(2 * cost.runs))}x"
        yield field("Budget", "budget", suggested, "20x, or 10m")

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
    DEFAULT_CLASSES = "small"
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


class VerifyDialog(Dialog[bool]):
    DEFAULT_CLASSES = "small"
    HEADING = "Check it at full length"
    AUTO_FOCUS = "#go_on"

    def __init__(self, advice: Advice, plan: Verifying) -> None:
        super().__init__()
        self._advice, self._plan = advice, plan

    def body(self) -> ComposeResult:
        yield Words(sentence(describe(self._plan.settings, self._advice.profile)), classes="title")
        yield Words(f"{self._plan} Your files are left as they are, and you can stop and resume.")

    def buttons(self) -> ComposeResult:
        yield button("Cancel", "back")
        yield button("Verify", "go_on", is_main=True)

    def action_go_on(self) -> None:
        self.close(True)


class TrainDialog(Dialog[tuple[str, ...]]):
    """Its result is the command's arguments."""

    DEFAULT_CLASSES = "small"
    HEADING = "Train for real"
    AUTO_FOCUS = "#back"  # the real run may overwrite the user's checkpoints

    def __init__(self, advice: Advice, option: Option) -> None:
        super().__init__()
        self._advice, self._option = advice, option
        self._words = ("train", advice.run, *option_words(option))

    def body(self) -> ComposeResult:
        source, seconds = self._advice.request.source, self._option.seconds
        time = f", in about {duration(seconds)}" if seconds else ""
        yield Words(sentence(describe(self._option.recommendation, self._advice.profile)), classes="title")
        yield Words(
            f"The walkthrough closes, and {source.name} is trained at full length with these settings{time}. "
            "Whatever it writes is written for real.",
            classes="lead",
        )
        yield Words(f"$ {shlex.join(['optadvisor', *self._words])}", id="command")
        if source.kind == "model_file":
            yield field("Weights", "weights", hint="a file to save them in, such as weights.pt")

    def buttons(self) -> ComposeResult:
        yield button("Cancel", "back")
        yield button("Train", "go_on", is_main=True)

    def on_input_submitted(self) -> None:
        self.action_go_on()

    def action_go_on(self) -> None:
        name = self.typed("weights") if self.query("#weights") else ""
        try:
            if name:
                check_writable(path := Path(name).expanduser(), force=False)
        except InputError as error:
            self.fail(error)
        else:
            self.close((*self._words, *(("-o", str(path)) if name else ())))
