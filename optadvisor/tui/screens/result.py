"""The verdict first, and under it the evidence: in tabs, or side by side where there is room."""

from typing import ClassVar, get_args

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Label, Select, Static, Tab, Tabs

from optadvisor.report.advice import Advice
from optadvisor.report.commands import next_steps
from optadvisor.report.explanation import story
from optadvisor.report.options import Offer, offers
from optadvisor.report.picture import forecast_picture
from optadvisor.report.plots import colours, plots
from optadvisor.report.summary import paragraphs, sections, step_cells
from optadvisor.report.tables import label, raced
from optadvisor.request import Budget, Priority
from optadvisor.terminal.table import evidence_parts
from optadvisor.terminal.text import bullets, headed, labelled, plain
from optadvisor.tui.chart import Chart
from optadvisor.tui.core import Outcome
from optadvisor.tui.forecasts import Forecasts
from optadvisor.tui.frame import BACK, Keys, Page, Words, button, open_screen, priority_menu
from optadvisor.tui.screens.export import ExportScreen
from optadvisor.tui.screens.prompts import BudgetDialog, TrainDialog, VerifyDialog
from optadvisor.tui.screens.race import RaceScreen, Start, resume_hint
from optadvisor.tui.themes import line_colour
from optadvisor.tui.verdict import Verdict
from optadvisor.tui.visit import Visit
from optadvisor.verdict.recommendation import option_of
from optadvisor.verdict.result import Option
from optadvisor.wording import columns

CHARTS = ("curves", "rates", "paths")
PANES = ("forecast", "why", "evidence", *CHARTS)


class _Tabs(Tabs, can_focus=False):
    """The screen's own keys turn the tabs, so the focus can stay in the pane."""


class ResultScreen(Page[None]):
    STEP = "Result"
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[Keys] = [
        Binding("e", "export", "Export", id="export", tooltip="Save or copy the settings, or the report."),
        Binding("v", "verify", "Verify", id="verify", tooltip="Check it at full length, on fresh seeds."),
        Binding("g", "train", "Train", id="train", tooltip="Leave, and train for real with these settings."),
        Binding("c", "confirm", "Confirm", id="confirm", tooltip="Race the leader on fresh seeds."),
        Binding("r", "resume", "Resume", id="resume", tooltip="Go on from what was measured."),
        Binding("p", "priority", "Priority", False, id="priority", tooltip="Rank again, with no new probes."),
        Binding("m", "extend", "More budget", False, id="extend", tooltip="Add probes to this run."),
        Binding("right", "turn(1)", "Tabs", key_display="←→", priority=True),
        Binding("left", "turn(-1)", show=False, priority=True),
        BACK,
    ]

    def __init__(self, visit: Visit, outcome: Outcome) -> None:
        super().__init__(visit)
        self._outcome, self.advice = outcome, outcome.advice
        self._chosen: Offer | None = None  # none for the recommendation

    def subject(self) -> str:
        return self.advice.request.source.name

    def body(self) -> ComposeResult:
        yield Verdict()
        yield Words(id="fault")
        first = "tab-forecast" if forecast_picture(self.advice) else "tab-why"
        yield _Tabs(*(Tab(pane.capitalize(), id=f"tab-{pane}") for pane in PANES), active=first)
        with Horizontal(id="upper", classes="row"):
            yield Forecasts(id="forecast", classes="pane panel")
            yield VerticalScroll(Static(), id="why", classes="pane panel")
        with Horizontal(id="lower", classes="row"):
            yield VerticalScroll(Static(), id="evidence", classes="pane panel")
            for name in CHARTS:
                yield Chart(id=name, classes="pane")

    def buttons(self) -> ComposeResult:
        yield Horizontal(Label("Priority"), priority_menu(self.advice.request.priority), classes="field")
        yield button("Race on", "extend")
        yield button("Resume", "resume", is_main=True)
        yield button("Confirm", "confirm")
        yield button("Verify", "verify")
        yield button("Export", "export", is_main=True)
        yield button("Train", "train", is_main=True)

    def begin(self) -> None:
        self.query_one("#why").border_title = "Explanation"
        self.query_one("#evidence").border_title = "Evidence"
        self._show(self.advice)

    def _show(self, advice: Advice) -> None:
        self.advice, is_finished, charts = advice, self._outcome.is_finished, plots(advice)
        picture, named = (
            forecast_picture(advice),
            {name: line_colour(at) for name, at in colours(advice).items()},
        )
        self.say("fault", "")
        self.query_one(Verdict).show(advice, is_finished)
        self.query_one(Forecasts).show(advice, picture)
        why = {**sections(advice), "What else you could do": tuple(paragraphs(advice))}
        self.query_one("#why Static", Static).update(
            headed({heading: bullets(sentences) for heading, sentences in why.items() if sentences})
        )
        evidence = evidence_parts(advice, named)
        if stories := [(label(one, advice), said) for one in raced(advice) if (said := story(one))]:
            evidence["What each one did"] = labelled(stories, style="")
        self.query_one("#evidence Static", Static).update(headed(evidence))
        for name, plot in charts.items():
            self.query_one(f"#{name}", Chart).draw(plot)
        filled = {"forecast": picture, "why": True, "evidence": evidence, **charts}
        for pane in PANES:
            self.query_one(f"#{pane}").set_class(not filled.get(pane), "empty")
            self.query_one(f"#tab-{pane}").display = bool(filled.get(pane))
        self.call_after_refresh(self.action_turn, 0)
        self.on_option_list_option_highlighted()

        given = self._outcome.advice  # what is stored, whatever priority is being tried
        steps = columns([step_cells(step) for step in next_steps(given)])
        self.visit.parting_words = (
            f"{plain(given.headline)}\n{steps}" if is_finished else resume_hint(given.run)
        )

    def on_option_list_option_highlighted(self) -> None:
        self._chosen = self.query_one(Forecasts).chosen
        for action in ("resume", "confirm", "extend", "verify", "train"):
            self.query_one(f"#{action}").display = self.check_action(action, ())
        self.refresh_bindings()

    @property
    def _option(self) -> Option | None:
        """None for a challenger that is not among the three options, which are all that `train` knows."""
        if self._chosen is None:
            return option_of(self.advice, "best")
        return None if self._chosen.is_runner_up else self._chosen.option

    def action_turn(self, by: int) -> None:
        tabs = self.query_one(Tabs)
        filled = [f"tab-{pane}" for pane in PANES if not self.query_one(f"#{pane}").has_class("empty")]
        place = filled.index(tabs.active) + by if tabs.active in filled else 0
        tabs.active = filled[place % len(filled)]

    def on_tabs_tab_activated(self, event: Tabs.TabActivated) -> None:
        name = str(event.tab.id).removeprefix("tab-")
        pane = self.query_one(f"#{name}")
        for widget in self.query(".pane, .row"):
            widget.set_class(widget in (pane, pane.parent), "shown")
        self.set_class(name in CHARTS, "charting")
        self.set_class(name in ("evidence", *CHARTS), "studying")
        self.set_focus(next((inner for inner in (pane, *pane.query("OptionList")) if inner.can_focus), None))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        is_finished = self._outcome.is_finished
        # Both commands read the stored result, which another priority does not change.
        can_run = self.advice is self._outcome.advice and not self.advice.request.source.in_memory
        # Only a script's own arguments can make it shorter.
        needs_arguments = bool(self.advice.profile.script and self._chosen and self._chosen.is_timed)
        return {
            "confirm": is_finished and self.advice.unconfirmed is not None,
            "verify": is_finished and can_run and bool(offers(self.advice) or self.advice.confirmation),
            "train": can_run and self._option is not None and not needs_arguments,
            "resume": not is_finished,
            "extend": is_finished,
            "turn": not self.has_class("-wide", "-tall"),
        }.get(action, True)

    def on_resize(self) -> None:
        self.call_after_refresh(self.refresh_bindings)

    def action_priority(self) -> None:
        menu, priorities = self.query_one(Select), get_args(Priority)
        menu.value = priorities[(priorities.index(menu.value) + 1) % len(priorities)]

    def on_select_changed(self) -> None:
        priority: Priority = self.query_one(Select).selection or "balanced"
        given = self._outcome.advice
        self.abandon()
        if priority != given.request.priority:
            self.work(lambda _: self.visit.core.rank(given.run, priority), self._show)
        elif self.advice is not given:
            self._show(given)

    def action_export(self) -> None:
        open_screen(self.app, ExportScreen(self.visit, self.advice, self._chosen))

    def action_verify(self) -> None:
        """For the baseline or its challenger, `best` sets the two against each other."""
        run, option, core = self.advice.run, self._option.id if self._option else "best", self.visit.core

        def verify(agreed: bool | None) -> None:
            if agreed:
                race(self, lambda session: session.verify(core.open(run), option), self.subject())

        self.work(
            lambda _: core.verification(run, option),
            lambda plan: open_screen(self.app, VerifyDialog(self.advice, plan), verify),
        )

    def action_train(self) -> None:
        assert self._option

        def leave(arguments: tuple[str, ...] | None) -> None:
            if arguments:
                self.visit.then, self.visit.parting_words = arguments, ""
                self.app.exit()

        open_screen(self.app, TrainDialog(self.advice, self._option), leave)

    def action_confirm(self) -> None:
        run, priority, core = self.advice.run, self.advice.request.priority, self.visit.core
        race(self, lambda session: session.confirm(core.open(run), priority), self.subject())

    def action_resume(self, budget: Budget | None = None) -> None:
        run, core = self.advice.run, self.visit.core
        race(self, lambda session: session.resume(core.open(run), budget), self.subject())

    def action_extend(self) -> None:
        open_screen(
            self.app,
            BudgetDialog(self.advice),
            lambda budget: self.action_resume(budget) if budget else None,
        )


def race(page: Page[None], start: Start, subject: str) -> None:
    """Watch a race, and then see its result."""
    open_screen(page.app, RaceScreen(page.visit, start, subject), lambda outcome: show(page, outcome))


def show(page: Page[None], outcome: Outcome | None) -> None:
    """Open a result, in place of the one that it goes on from."""
    if outcome:
        app = page.app
        if isinstance(app.screen, ResultScreen):
            app.pop_screen()
        open_screen(app, ResultScreen(page.visit, outcome))
