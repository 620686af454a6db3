"""The race as it runs."""

import threading
from collections import deque
from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Horizontal, VerticalScroll
from textual.content import Content
from textual.widgets import ProgressBar, Static

from optadvisor.errors import Stopped
from optadvisor.events import Event
from optadvisor.report.advice import Advice
from optadvisor.report.tables import forecast_table, probe_tables, raced
from optadvisor.session.runner import Session
from optadvisor.terminal.table import FittedTable
from optadvisor.terminal.text import bullets, plain
from optadvisor.tui.chart import Chart
from optadvisor.tui.core import Outcome
from optadvisor.tui.frame import BACK, Keys, Page, Words
from optadvisor.tui.live import Live
from optadvisor.tui.visit import Visit
from optadvisor.wording import duration

Start = Callable[[Session], Advice]
SECONDS_BETWEEN_FRAMES = 0.4


class RaceScreen(Page[Outcome]):
    STEP = "Race"
    AUTO_FOCUS = ""  # so that an Enter too many does nothing
    BINDINGS: ClassVar[Keys] = [
        Binding("s", "stop", "Stop early", id="stop", tooltip="Keep what was measured. The run can resume."),
        Binding("r", "retry", "Try again", id="retry", tooltip="Go on from what was measured."),
        BACK,
    ]

    def __init__(self, visit: Visit, start: Start, subject: str) -> None:
        super().__init__(visit)
        self._start, self._subject = start, subject
        self._live, self._stop = Live(), threading.Event()
        self._inbox: deque[Event] = deque()  # drained once a frame, so a flood of events cannot delay a key
        self._outcome: Outcome | None = None

    def subject(self) -> str:
        return self._subject

    def body(self) -> ComposeResult:
        with Horizontal(id="progress"):
            yield Words("Starting", id="stage", classes="title")
            yield Words(id="left", classes="muted")
        yield ProgressBar(total=1, show_eta=False)
        yield Words(id="fault")
        with Container(id="track"):
            yield Chart(id="curves")
            with Container(id="standings"):
                with VerticalScroll(id="leaders", classes="panel") as leaders:
                    leaders.border_title = "Leaderboard"
                    yield Static(Text("After the first round.", "dim"))
                with VerticalScroll(id="dropped", classes="panel") as dropped:
                    dropped.border_title = "Dropped"
                    yield Static(Text("None yet.", "dim"))

    def begin(self) -> None:
        self.query_one(Chart).border_title = "Training loss"
        self.set_interval(SECONDS_BETWEEN_FRAMES, self._catch_up)
        self._run(self._start)

    def _run(self, start: Start) -> None:
        visit = self.visit

        def race(stop: threading.Event) -> Outcome | None:
            advice = start(visit.core.session(self._inbox.append, stop, visit.draft.cluster))
            return visit.core.outcome(advice.run)

        self.say("fault", "")
        self._stop = self.work(race, self._finish)
        self.refresh_bindings()

    def _catch_up(self) -> None:
        live = self._live
        if not self._inbox:
            return
        for _ in range(len(self._inbox)):
            live.hear(self._inbox.popleft())
        if live.run and live.ended:
            self.visit.parting_words = resume_hint(live.run)
        left = live.progress.seconds_left
        self.say("stage", "Stopping…" if self._stop.is_set() else live.progress.stage)
        done = f"{live.ended} probe{'s' * (live.ended != 1)} done"
        self.say("left", done if left is None else f"{done}, about {duration(left)} left")
        self.query_one(ProgressBar).update(progress=live.progress.done)
        if plot := live.plot():
            self.query_one(Chart).draw(plot)
        if live.standings:
            self._rank(live.standings)

    def _rank(self, advice: Advice) -> None:
        if table := forecast_table(advice) or next(iter(probe_tables(advice)), None):
            self.query_one("#leaders").border_title = Content(plain(table.title))
            self.query_one("#leaders Static", Static).update(FittedTable(table))
        dropped = [f"{one.name}: {one.note}" for one in raced(advice) if one.note]
        self.query_one("#dropped Static", Static).update(
            bullets(dropped) if dropped else Text("None yet.", "dim")
        )

    def _finish(self, outcome: Outcome | None) -> None:
        self._outcome = outcome
        self.close(outcome)

    def on_screen_resume(self) -> None:
        """The race may have ended behind the help or the palette."""
        if self._outcome or (self._stop.is_set() and not self.is_busy):
            self.close(self._outcome)

    def fail(self, error: Exception) -> None:
        self._catch_up()
        if isinstance(error, Stopped):
            self._finish(None)
            return
        self._stop = threading.Event()
        self.say("stage", "The race could not go on. Press r to try again.")
        self.say("left", "")
        super().fail(error)
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return {"stop": self.is_busy, "retry": not self.is_busy}.get(action, True)

    def action_stop(self) -> None:
        self._stop.set()
        self.say("stage", "Stopping…")

    def action_back(self) -> None:
        if self.is_busy:
            self.action_stop()
        else:
            self.close()

    def action_retry(self) -> None:
        run, core = self._live.run, self.visit.core
        if run and self._live.ended:
            self._run(lambda session: session.resume(core.open(run)))
        else:  # nothing is lost by starting again
            self._run(self._start)


def resume_hint(run: str) -> str:
    return f"What was measured is kept. To go on: optadvisor recommend --resume {run}"
