"""What screens share: slow work in threads, the bar of steps, and the frame of a dialog."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, TypeVar, get_args

from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen, Screen
from textual.widgets import Button, Footer, Input, Label, Select, Static

from optadvisor.errors import AdvisorError
from optadvisor.request import Priority
from optadvisor.terminal.text import plain
from optadvisor.tui.visit import Visit

STEPS = {
    "Choose": "Your training script, a model file, or a built-in example.",
    "Guide": "A few questions give a shortlist of optimizers.",
    "Plan": "Who races, what matters most, and for how long.",
    "Race": "Short training runs find each optimizer's best settings.",
    "Result": "What to use, the forecast and the evidence. Verify it, or train with it.",
    "Export": "The settings as Python or JSON, or a report to send on.",
}
Result = TypeVar("Result")
Value = TypeVar("Value")
Keys = list[BindingType]
BACK = Binding("escape", "back", "Back", id="back", tooltip="Go back. Nothing that you entered is lost.")


class Words(Static):
    """Text that is never markup. It takes no room while it is empty."""

    def __init__(self, text: str = "", *, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(plain(text), markup=False, id=id, classes=classes)
        self.set_class(not text, "silent")

    def say(self, text: str) -> None:
        self.update(plain(text))
        self.set_class(not text, "silent")


def button(label: str, action: str, *, is_main: bool = False) -> Button:
    """A button for an action of the screen, whose name is also its id."""
    return Button(label, "primary" if is_main else "default", id=action, compact=True)


def field(label: str, name: str, value: str = "", hint: str = "") -> Horizontal:
    entry = Input(value, hint, id=name, compact=True)
    return Horizontal(Label(label), entry, classes="field")


def priority_menu(priority: Priority) -> Select[Priority]:
    return Select.from_values(get_args(Priority), value=priority, allow_blank=False, compact=True)


def open_screen(
    app: App[Any], screen: Screen[Result], then: Callable[[Result | None], None] | None = None
) -> None:
    """Once only, although a key that is held down asks many times before the screen changes."""
    if type(app.screen) is not type(screen):
        app.push_screen(screen, then)


class Working(Screen[Result]):
    """A screen whose slow work runs in threads, and ends when the screen does."""

    def __init__(self) -> None:
        super().__init__()
        self._stops: dict[str, threading.Event] = {}

    @property
    def _is_gone(self) -> bool:
        """Closed, or the app quit. If it was still opening then, it never gets all of its widgets."""
        return (
            self not in self.app.screen_stack or self.app.return_code is not None or not self.app.is_running
        )

    def on_mount(self) -> None:
        if not self._is_gone:
            self.begin()

    def begin(self) -> None:
        """Fill the screen in, once its widgets are there."""

    async def on_button_pressed(self, event: Button.Pressed) -> None:
        if self.is_active:
            await self.run_action(str(event.button.id))

    def work(
        self, job: Callable[[threading.Event], Value], then: Callable[[Value], object], group: str = "main"
    ) -> threading.Event:
        """Run `job` in place of its group's last, and hand on its value. Set the event to end it early."""
        self.abandon(group)
        stop = self._stops[group] = threading.Event()

        def deliver(ending: Callable[[], object]) -> None:
            if self._stops.get(group) is stop and not self._is_gone:
                del self._stops[group]
                ending()

        def run() -> None:
            ending: Callable[[], object]
            try:
                ending = partial(then, job(stop))
            except Exception as error:  # even a fault of ours must not cost the user their answers
                ending = partial(self.fail, error)
            self.call_later(deliver, ending)

        self.run_worker(run, thread=True)
        return stop

    def abandon(self, group: str = "main") -> None:
        if stop := self._stops.pop(group, None):
            stop.set()

    @property
    def is_busy(self) -> bool:
        return bool(self._stops)

    def fail(self, error: Exception) -> None:
        """Every screen shows its faults in the same way."""
        is_expected = isinstance(error, AdvisorError)
        self.say("fault", str(error) if is_expected else f"Unexpected {type(error).__name__}: {error}")

    def say(self, name: str, text: str) -> None:
        self.query_one(f"#{name}", Words).say(text)

    def typed(self, name: str) -> str:
        return self.query_one(f"#{name}", Input).value.strip()

    def close(self, result: Result | None = None) -> None:
        """`dismiss` removes whichever screen is on top, so a second press would take another with it."""
        if self.is_active:
            self.dismiss(result)

    def action_back(self) -> None:
        self.close()

    def on_unmount(self) -> None:
        for group in list(self._stops):
            self.abandon(group)


class Page(Working[Result]):
    """A whole screen: the steps above, then `body`, `buttons` and the keys."""

    STEP: ClassVar[str] = ""

    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self.visit = visit

    def action_start_over(self) -> None:
        self.app.screen_stack[0].pop_until_active()

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def buttons(self) -> ComposeResult:
        yield from ()

    def subject(self) -> str:
        checked = self.visit.draft.checked
        return checked.source.name if checked else ""

    def compose(self) -> ComposeResult:
        steps = (Content.styled(step, "bold $text-accent" if step == self.STEP else "dim") for step in STEPS)
        with Horizontal(id="bar"):
            yield Label("optadvisor", id="brand")
            yield Label(Content.styled(" > ", "dim").join(steps))
            yield Words(self.subject(), id="subject")
        with Vertical(id="body"):
            yield from self.body()
        if buttons := list(self.buttons()):
            yield Horizontal(*buttons, classes="buttons")
        yield Footer()


class Dialog(Working[Result], ModalScreen[Result]):
    """A box over the screen that opened it. Escape closes it with no result."""

    BINDINGS: ClassVar[Keys] = [BACK]
    HEADING: ClassVar[str] = ""

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def buttons(self) -> ComposeResult:
        yield button("Close", "back")

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as box:
            box.border_title, box.border_subtitle = self.HEADING, "esc closes"
            yield from self.body()
            yield Words(id="fault")
            yield Horizontal(*self.buttons(), classes="buttons")
