"""The verdict first, and under it the evidence: in tabs, or side by side where there is room."""

from typing import ClassVar, get_args

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Label, Select, Static, Tab, Tabs

from optadvisor.report.advice import Advice
from optadvisor.report.page import plots, terms
from optadvisor.report.summary import rows, sections
from optadvisor.request import Budget, Priority
from optadvisor.terminal.text import bullets, defined, headed, plain
from optadvisor.tui.candidates import Candidates
from optadvisor.tui.chart import Chart
from optadvisor.tui.core import Outcome
from optadvisor.tui.frame import BACK, Keys, Page, Words, button, open_screen, priority_menu
from optadvisor.tui.screens.export import ExportScreen
from optadvisor.tui.screens.prompts import BudgetDialog
from optadvisor.tui.screens.race import RaceScreen, Start, resume_hint
from optadvisor.tui.verdict import Verdict
from optadvisor.tui.visit import Visit

CHARTS = ("curves", "rates", "paths")
PANES = ("candidates", "why", *CHARTS, "terms")


class _Tabs(Tabs, can_focus=False):
    """The screen's own keys turn the tabs, so the focus can stay in the pane."""


class ResultScreen(Page[None]):
    STEP = "Result"
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[Keys] = [
        Binding("e", "export", "Export", id="export", tooltip="Save or copy the settings, or the report."),
        Binding("c", "confirm", "Confirm", id="confirm", tooltip="Race the leader on fresh seeds."),
        Binding("r", "resume", "Resume", id="resume", tooltip="Go on from what was measured."),
        Binding("p", "priority", "Priority", id="priority", tooltip="Rank again, with no new probes."),
        Binding("m", "extend", "More budget", False, id="extend", tooltip="Add probes to this run."),
        Binding("right", "turn(1)", "Tabs", key_display="←→"),
        Binding("left", "turn(-1)", show=False),
        BACK,
    ]

    def __init__(self, visit: Visit, outcome: Outcome) -> None:
        super().__init__(visit)
        self._outcome, self.advice = outcome, outcome.advice

    def subject(self) -> str:
        return self.advice.request.source.name

    def body(self) -> ComposeResult:
        yield Verdict()
        yield Words(id="fault")
        yield _Tabs(*(Tab(pane.capitalize(), id=f"tab-{pane}") for pane in PANES))
        with Horizontal(id="upper", classes="row"):
            yield Candidates(id="candidates", classes="pane panel")
            yield VerticalScroll(Static(), id="why", classes="pane panel")
        with Horizontal(id="lower", classes="row"):
            for name in CHARTS:
                yield Chart(id=name, classes="pane")
            yield VerticalScroll(Static(), id="terms", classes="pane panel")

    def buttons(self) -> ComposeResult:
        yield Horizontal(Label("Priority"), priority_menu(self.advice.request.priority), classes="field")
        yield button("More budget", "extend")
        yield button("Resume", "resume", is_main=True)
        yield button("Confirm", "confirm", is_main=True)
        yield button("Export", "export", is_main=True)

    def begin(self) -> None:
        for pane, title in {
            "candidates": "Candidates",
            "why": "Explanation",
            "terms": "Terms",
        }.items():
            self.query_one(f"#{pane}").border_title = title
        self._show(self.advice)

    def _show(self, advice: Advice) -> None:
        self.advice, is_finished, charts = advice, self._outcome.is_finished, plots(advice)
        self.say("fault", "")
        self.query_one(Verdict).show(advice, is_finished)
        self.query_one(Candidates).show(advice, charts.get("curves"))
        why = {heading: bullets(sentences) for heading, sentences in sections(advice).items()}
        self.query_one("#why Static", Static).update(headed(why))
        self.query_one("#terms Static", Static).update(defined(terms(advice)))
        for name, plot in charts.items():
            self.query_one(f"#{name}", Chart).draw(plot)
        empty = {*CHARTS} - {*charts} | (set() if rows(advice) else {"candidates"})
        for pane in PANES:
            self.query_one(f"#{pane}").set_class(pane in empty, "empty")
            self.query_one(f"#tab-{pane}").display = pane not in empty
        self.call_after_refresh(self.action_turn, 0)
        for action in ("resume", "confirm", "extend"):
            self.query_one(f"#{action}").display = self.check_action(action, ())
        self.refresh_bindings()

        given = self._outcome.advice  # what is stored, whatever priority is being tried
        hint = f"To write the settings: optadvisor export {given.run} -o optimizer.py"
        self.visit.parting_words = (
            f"{plain(given.headline)}\n{hint}" if is_finished else resume_hint(given.run)
        )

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
        self.set_focus(next((inner for inner in (pane, *pane.query("DataTable")) if inner.can_focus), None))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        is_finished = self._outcome.is_finished
        return {
            "confirm": is_finished and self.advice.unconfirmed is not None,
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
        open_screen(self.app, ExportScreen(self.visit, self.advice))

    def action_confirm(self) -> None:
        run, priority, core = self.advice.run, self.advice.request.priority, self.visit.core
        race(self, lambda session: session.confirm(core.open(run), priority), self.subject())

    def action_resume(self, budget: Budget | None = None) -> None:
        run, core = self.advice.run, self.visit.core
        race(self, lambda session: session.resume(core.open(run), budget), self.subject())

    def action_extend(self) -> None:
        open_screen(
            self.app,
            BudgetDialog(self.advice.cost),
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
