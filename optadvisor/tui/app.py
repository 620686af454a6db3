"""The app: its keys, its themes and its first screen. Each screen opens the next.

Screens after the first are imported when they are opened, so that the first appears at once.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar

from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from optadvisor.tui.draft import Draft, Target
from optadvisor.tui.frame import Keys, Page, open_screen
from optadvisor.tui.screens.choose import ChooseScreen
from optadvisor.tui.themes import DARK, LIGHT, remember_theme, remembered_theme
from optadvisor.tui.visit import Visit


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
        self.visit, self._target = Visit(draft or Draft()), target
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        remembered = remembered_theme()
        self.theme = remembered if remembered and remembered in self.available_themes else DARK.name

    @property
    def parting_words(self) -> str:
        return self.visit.parting_words

    @property
    def then(self) -> tuple[str, ...]:
        return self.visit.then

    def get_default_screen(self) -> Screen[None]:
        return ChooseScreen(self.visit)

    def on_mount(self) -> None:
        self.theme_changed_signal.subscribe(self, lambda theme: remember_theme(theme.name))
        if self._target:
            from optadvisor.tui.screens.check import CheckScreen

            open_screen(self, CheckScreen(self.visit, self._target))

    def action_help(self) -> None:
        from optadvisor.tui.screens.help import HelpScreen

        open_screen(self, HelpScreen())

    def action_catalogue(self) -> None:
        from optadvisor.tui.screens.catalogue import CatalogueScreen

        open_screen(self, CatalogueScreen())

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
            yield SystemCommand("Start over", "Choose another model or run.", screen.action_start_over)
        yield SystemCommand("More themes", "Choose among all the themes.", self.action_change_theme)
