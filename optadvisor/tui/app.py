"""The app: its keys, and the way from screen to screen.

Screens after the first are imported when they are opened, so that the first appears at once.
"""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from optadvisor.tui.draft import Draft, Target
from optadvisor.tui.frame import Keys, Page, Result
from optadvisor.tui.screens.choose import ChooseScreen
from optadvisor.tui.themes import DARK, LIGHT, remember_theme, remembered_theme

if TYPE_CHECKING:
    from optadvisor.tui.core import Core, Outcome
    from optadvisor.tui.screens.race import Start


class Walkthrough(App[None]):
    TITLE = "optadvisor"
    CSS_PATH = "walkthrough.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (140, "-wide")]
    VERTICAL_BREAKPOINTS = [(0, "-short"), (38, "-tall")]
    BINDINGS: ClassVar[Keys] = [
        Binding("question_mark,f1", "help", "Help", id="help", tooltip="The keys and the terms."),
        Binding("o,f2", "catalogue", "Optimizers", False, id="catalogue", tooltip="Browse the optimizers."),
        Binding("t,f3", "toggle_dark", "Theme", False, id="theme", tooltip="Switch between light and dark."),
        Binding("q,ctrl+c", "quit", "Quit", id="quit", tooltip="Quit. What was measured is kept."),
    ]

    def __init__(self, target: Target | None = None, draft: Draft | None = None) -> None:
        super().__init__()
        self.draft, self._target = draft or Draft(), target
        self.parting_words = ""  # printed once the terminal is restored
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        remembered = remembered_theme()
        self.theme = remembered if remembered and remembered in self.available_themes else DARK.name

    @cached_property
    def core(self) -> "Core":
        from optadvisor.tui.core import Core

        return Core()

    def get_default_screen(self) -> Screen[None]:
        return ChooseScreen()

    def on_mount(self) -> None:
        self.theme_changed_signal.subscribe(self, lambda theme: remember_theme(theme.name))
        if self._target:
            self.check(self._target)

    def open(self, screen: Screen[Result], then: Callable[[Result | None], None] | None = None) -> None:
        """Once only, although a key that is held down asks many times before the screen changes."""
        if type(self.screen) is not type(screen):
            self.push_screen(screen, then)

    def check(self, target: Target) -> None:
        from optadvisor.tui.screens.check import CheckScreen

        self.open(CheckScreen(target))

    def ask(self) -> None:
        from optadvisor.tui.screens.guide import GuideScreen

        self.open(GuideScreen())

    def plan(self) -> None:
        from optadvisor.tui.screens.plan import PlanScreen

        self.open(PlanScreen())

    def race(self, start: "Start", subject: str) -> None:
        from optadvisor.tui.screens.race import RaceScreen

        self.open(RaceScreen(start, subject), self.show)

    def show(self, outcome: "Outcome | None") -> None:
        """Open a result, in place of the one that it goes on from."""
        from optadvisor.tui.screens.result import ResultScreen

        if outcome:
            if isinstance(self.screen, ResultScreen):
                self.pop_screen()
            self.open(ResultScreen(outcome))

    def action_start_over(self) -> None:
        self.screen_stack[0].pop_until_active()

    def action_help(self) -> None:
        from optadvisor.tui.screens.help import HelpScreen

        self.open(HelpScreen())

    def action_catalogue(self) -> None:
        from optadvisor.tui.screens.catalogue import CatalogueScreen

        self.open(CatalogueScreen())

    def action_toggle_dark(self) -> None:
        self.theme = (LIGHT if self.current_theme.dark else DARK).name

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        """Whatever a key can do on this screen, the palette can too."""
        actions = {
            active.binding.action: active
            for active in screen.active_bindings.values()
            if active.binding.id and active.enabled
        }
        for node, binding, _, _ in actions.values():
            yield SystemCommand(
                binding.description,
                binding.tooltip,
                partial(self.call_later, self.run_action, binding.action, node),
            )
        if isinstance(screen, Page) and len(self.screen_stack) > 1:
            yield SystemCommand("Start over", "Choose another model or run.", self.action_start_over)
        yield SystemCommand("More themes", "Choose among all the themes.", self.action_change_theme)
