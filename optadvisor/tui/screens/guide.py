"""The guide's questions, one at a time, beside the shortlist that they lead to."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from optadvisor.catalog.cards import card
from optadvisor.guide.content import Question
from optadvisor.guide.tree import Guidance, consult, questions
from optadvisor.tui.draft import Answer
from optadvisor.tui.frame import BACK, Keys, Page, Words, button, open_screen
from optadvisor.tui.screens.answer import AnswerScreen
from optadvisor.tui.screens.plan import PlanScreen
from optadvisor.tui.visit import Visit

READ_LOGS = "logs"


def _option(label: str, detail: str, id: str | None = None) -> Option:
    return Option(Content.assemble((label, "bold"), "\n", (detail, "dim")), id)


def _shortlist(guidance: Guidance) -> Content:
    if not guidance.in_scope:
        return Content(guidance.remedies[0].text)
    reasons = {reason.optimizer: reason.text for reason in reversed(guidance.reasons)}
    names = Content.styled(", ".join(card(name).name for name in guidance.shortlist), "bold")
    entries = (
        Content.assemble((f"{card(name).name}: ", "bold $text-accent"), reasons[name])
        for name in guidance.shortlist
    )
    return Content("\n\n").join([names] * (len(guidance.shortlist) > 1) + list(entries))


def _answers_so_far(asked: tuple[Question, ...], given: dict[str, Answer]) -> Content:
    lines = []
    for question in asked:
        labels = {choice.value: choice.label for choice in question.choices}
        answer = labels[given[question.field]] if question.field in given else ""
        lines.append(Content.assemble((question.text, "dim"), " ", answer))
    return Content("\n").join(lines)


class GuideScreen(Page[None]):
    STEP = "Guide"
    AUTO_FOCUS = "OptionList"
    BINDINGS: ClassVar[Keys] = [
        Binding("s", "finish", "Skip the rest", id="skip", tooltip="Leave the other questions unanswered."),
        Binding("g", "answer", "Guide's answer", id="answer", tooltip="Stop here, with no training."),
        BACK,
    ]

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self._questions, self._place = questions(), 0

    @property
    def _question(self) -> Question:
        return self._questions[self._place]

    def body(self) -> ComposeResult:
        with Horizontal():
            with Vertical(id="asking", classes="panel"):
                yield Words(id="question", classes="title")
                yield Words(id="why", classes="lead")
                yield OptionList()
                yield Words(id="revealed")
            with Vertical(id="beside"):
                with VerticalScroll(classes="panel") as shortlist:
                    shortlist.border_title = "Shortlist"
                    yield Static(id="names")
                given = Static(id="given", classes="panel")
                given.border_title = "Your answers"
                yield given

    def buttons(self) -> ComposeResult:
        yield button("Back", "back")
        yield button("Stop here with the guide's answer", "answer")
        yield button("Skip the rest", "finish")

    def begin(self) -> None:
        self._ask(0)

    def _ask(self, place: int) -> None:
        self._place, draft = place, self.visit.draft
        question = self._question
        self.query_one("#asking").border_title = f"Question {place + 1} of {len(self._questions)}"
        self.say("question", question.text)
        self.say("why", question.why)
        self.query_one("#given", Static).update(_answers_so_far(self._questions, draft.given()))
        revealed = draft.revealed().get(question.field)
        self.say("revealed", f"Filled in from the model: {revealed[1]}." if revealed else "")
        options = [_option(choice.label, choice.detail) for choice in question.choices]
        if question.field == "unstable":
            options.append(_option("Read my loss logs…", "Let an earlier run's curve answer.", READ_LOGS))
        choices = self.query_one(OptionList).set_options(options).focus()
        choices.highlighted = [choice.value for choice in question.choices].index(
            draft.given().get(question.field)
        )

    def on_option_list_option_highlighted(self) -> None:
        """The shortlist shows what the highlighted answer would do."""
        question, place = self._question, self.query_one(OptionList).highlighted or 0
        trying = {question.field: question.choices[place].value} if place < len(question.choices) else {}
        self.query_one("#names", Static).update(_shortlist(consult(self.visit.draft.answers(**trying))))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option not in event.option_list.options or not self.is_active:
            return  # a second Enter, sent before the next question was shown
        if event.option_id == READ_LOGS:
            from optadvisor.tui.screens.diagnose import DiagnoseDialog

            open_screen(self.app, DiagnoseDialog(), self._diagnosed)
        else:
            self._take(self._question.choices[event.option_index].value)

    def _diagnosed(self, is_unstable: bool | None) -> None:
        if is_unstable is not None:
            self._take(is_unstable)

    def _take(self, answer: Answer) -> None:
        draft, name = self.visit.draft, self._question.field
        draft.said[name] = answer
        if name in draft.revealed() and draft.revealed()[name][0] == answer:
            del draft.said[name]  # the model's answer, which the next model must not inherit
        if draft.answers().no_gradients or self._place + 1 == len(self._questions):
            self.action_finish()
        else:
            self._ask(self._place + 1)

    def action_back(self) -> None:
        if self._place:
            self._ask(self._place - 1)
        else:
            super().action_back()

    def action_answer(self) -> None:
        open_screen(self.app, AnswerScreen(self.visit))

    def action_finish(self) -> None:
        draft = self.visit.draft
        if draft.checked and not draft.answers().no_gradients:
            open_screen(self.app, PlanScreen(self.visit))
        else:
            self.action_answer()
