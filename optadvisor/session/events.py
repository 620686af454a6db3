"""What a race tells its listener, besides `Progress`."""

from dataclasses import dataclass

from optadvisor.events import Event
from optadvisor.report.advice import Advice
from optadvisor.trials.values import Trial
from optadvisor.verdict.result import Points


@dataclass(frozen=True)
class RunStarted(Event):
    run: str


@dataclass(frozen=True)
class TrialAdvanced(Event):
    """A trial's mean training loss since its last such event."""

    trial: Trial
    step: int
    loss: float


@dataclass(frozen=True)
class TrialEnded(Event):
    trial: Trial
    status: str
    curve: Points


@dataclass(frozen=True)
class Standings(Event):
    """The advice as it would stand if the race ended now. Sent after each round."""

    advice: Advice
