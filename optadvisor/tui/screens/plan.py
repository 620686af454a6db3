"""Who races, what matters most and for how long, with the time that it should take."""

from threading import Event
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widgets import Input, Label, Select, SelectionList

from optadvisor.catalog.cards import all_cards
from optadvisor.errors import InputError
from optadvisor.execution.devices import parse_devices
from optadvisor.report.budgets import BUDGET_TERMS, budget_table
from optadvisor.report.preview import Preview
from optadvisor.request import Budget, Priority, Request
from optadvisor.terminal.text import plain
from optadvisor.tui.draft import Checked
from optadvisor.tui.frame import BACK, Keys, Page, Words, button, field, priority_menu
from optadvisor.tui.screens.result import race
from optadvisor.wording import duration

PRIORITIES: dict[Priority, str] = {
    "balanced": "The best forecast; all else breaks ties.",
    "speed": "Among near ties, the one that gets there soonest.",
    "stability": "Among near ties, the steadiest and most forgiving.",
    "quality": "The best forecast, even by a little.",
}
FIELDS = {
    "budget": (
        "Budget",
        str(Budget.parse(None)),
        "A multiple of the real run's steps (3x), or a time (90s, 10m).",
    ),
    "device": ("Device", "a GPU if any", "cpu, mps, cuda, or several such as cuda:0,cuda:1."),
    "cluster": ("Cluster", "this machine", "A Ray cluster's address. 'local' starts a private one."),
    "seed": ("Seed", "0", "With a budget such as 3x, the same seed gives the same answer."),
}


class PlanScreen(Page[None]):
    STEP = "Plan"
    AUTO_FOCUS = "#start"
    BINDINGS: ClassVar[Keys] = [
        Binding("a", "automatic", "Automatic candidates", id="automatic", tooltip="Let the advisor choose."),
        BACK,
    ]

    def body(self) -> ComposeResult:
        draft = self.visit.draft
        with Horizontal():
            yield SelectionList[str](classes="panel")
            with VerticalScroll(id="settings", classes="panel", can_focus=False) as settings:
                settings.border_title = "Settings"
                yield Horizontal(Label("Priority"), priority_menu(draft.priority), classes="field")
                yield Words(id="meaning", classes="hint")
                for name, (label, default, hint) in FIELDS.items():
                    yield field(label, name, getattr(draft, name), default)
                    yield Words(hint, id=f"{name}-hint", classes="hint optional")
                yield Words(id="fault")
                yield Words("Working out the time…", id="expected", classes="title")
                yield Words(id="problem", classes="warning")
                yield Words(id="budgets")
                yield Words(BUDGET_TERMS[1], classes="muted")
                yield Words(id="lineup", classes="muted")

    def buttons(self) -> ComposeResult:
        yield button("Back", "back")
        yield button("Start the race", "start", is_main=True)

    def begin(self) -> None:
        self._estimate()

    def on_unmount(self) -> None:
        """A device that did not work would keep every file from loading, and so from coming back here."""
        draft = self.visit.draft
        draft.device = draft.checked.device if draft.checked else ""

    def on_descendant_focus(self) -> None:
        for name in FIELDS:
            self.query_one(f"#{name}-hint").set_class(self.query_one(f"#{name}").has_focus, "current")

    def on_input_changed(self, event: Input.Changed) -> None:
        setattr(self.visit.draft, str(event.input.id), event.value.strip())
        self._estimate()

    def on_input_submitted(self) -> None:
        self.query_one("#start").focus()

    def on_select_changed(self) -> None:
        draft = self.visit.draft
        draft.priority = self.query_one(Select).selection or "balanced"
        self._estimate()

    def on_selection_list_selection_toggled(self) -> None:
        self.visit.draft.optimizers = tuple(self.query_one(SelectionList).selected)
        self._estimate()

    def action_automatic(self) -> None:
        self.visit.draft.optimizers = None
        self._estimate()

    def _request(self) -> Request | None:
        try:
            request = self.visit.draft.request()
            parse_devices(request.device)
        except InputError as error:
            self.abandon()
            self.fail(error)
            return None
        self.say("fault", "")
        return request

    def fail(self, error: Exception) -> None:
        for name in ("expected", "problem", "budgets", "lineup"):
            self.say(name, "")
        super().fail(error)

    def _estimate(self) -> None:
        visit = self.visit
        checked, device, is_automatic = (
            visit.draft.checked,
            visit.draft.device,
            visit.draft.optimizers is None,
        )
        assert checked
        self.say("meaning", PRIORITIES[visit.draft.priority])
        candidates = self.query_one(SelectionList)
        candidates.border_title = f"Candidates: {'automatic' if is_automatic else 'your own'}"
        if not candidates.option_count:
            self._list(visit.draft.optimizers or ())
        if (request := self._request()) is None:
            return
        if device != checked.device:
            self.say("expected", "Timing a step on that device…")

        def estimate(stop: Event) -> tuple[Checked, Preview]:
            timed = checked if device == checked.device else visit.core.check(checked.source, device, stop)
            return timed, visit.core.preview(request, timed)

        self.work(estimate, lambda found: self._expect(*found))

    def _list(self, ticked: tuple[str, ...]) -> None:
        checked = self.visit.draft.checked
        assert checked
        own = (known.id for known in checked.profile.own_candidates)
        cards = map(checked.profile.candidate, dict.fromkeys((*ticked, *own, *all_cards())))
        is_wide = self.has_class("-wide")
        self.query_one(SelectionList).clear_options().add_options(
            (
                Content.assemble(
                    plain(known.name).ljust(22 * is_wide), (plain(known.purpose) * is_wide, "dim")
                ),
                known.id,
                known.id in ticked,
            )
            for known in cards
        )

    def _expect(self, checked: Checked, preview: Preview) -> None:
        draft = self.visit.draft
        draft.checked = checked
        if draft.optimizers is None and self.query_one(SelectionList).selected != list(preview.candidates):
            self._list(preview.candidates)
        where = " on this machine alone" * bool(draft.cluster)
        self.say("expected", f"Expected time: about {duration(preview.seconds)}{where}.")
        self.say("problem", preview.problem or "")
        self.say("budgets", budget_table(preview.budgets))
        racing = f"Racing: {', '.join(checked.profile.candidate(name).name for name in preview.candidates)}."
        skipped = [
            f"Skipped: {checked.profile.candidate(name).name} ({why})."
            for name, why in preview.skipped.items()
        ]
        self.say("lineup", "\n".join([racing] * bool(preview.candidates) + skipped))

    def action_start(self) -> None:
        if request := self._request():
            self.abandon()
            race(self, lambda session: session.start(request), request.source.name)
