"""The one stream of progress events, followed by the command line, the app and notebooks."""

from collections.abc import Callable
from dataclasses import dataclass


class Event:
    """A listener ignores the kinds that it does not know. A race's own are in `session.events`."""


@dataclass(frozen=True)
class Progress(Event):
    stage: str
    done: float  # the share of the whole job, from 0 to 1
    seconds_left: float | None = None
    detail: str = ""  # changes from one event to the next, as a loss does


Listener = Callable[[Event], None]


@dataclass(frozen=True)
class Brief:
    """A listener that has no use for standings. Every worker waits while they are worked out."""

    listener: Listener = lambda event: None

    def __call__(self, event: Event) -> None:
        self.listener(event)
