"""The one stream of progress events, followed by the command line, the app and notebooks."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    stage: str
    done: float  # the share of the whole job, from 0 to 1
    seconds_left: float | None = None


Event = Progress
Listener = Callable[[Event], None]
