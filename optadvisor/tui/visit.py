"""What the screens share for as long as the app is open."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from optadvisor.tui.draft import Draft

if TYPE_CHECKING:
    from optadvisor.tui.core import Core


@dataclass
class Visit:
    draft: Draft = field(default_factory=Draft)
    parting_words: str = ""  # printed once the terminal is restored
    then: tuple[str, ...] = ()  # the arguments of a command that is run after that

    @cached_property
    def core(self) -> "Core":
        from optadvisor.tui.core import Core  # slow to import, and the first screen does without it

        return Core()
