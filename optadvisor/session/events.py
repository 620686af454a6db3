"""What a race tells its listener, besides `Progress`."""

from dataclasses import dataclass

from optadvisor.events import Event
from optadvisor.report.advice import Advice
from optadvisor.trials.values import Trial
from optadvisor.verdict.result import Points, Recommendation
from optadvisor.wording import duration, rate


@dataclass(frozen=True)
class RunStarted(Event):
    run: str


@dataclass(frozen=True)
class Verifying(Event):
    """What a verification is about to train, and at what cost. Sent before anything is loaded."""

    settings: Recommendation
    seeds: int
    steps: int  # of each run with these settings
    baseline_steps: int
    runs: int  # at full length, that are still to do
    runs_done: int  # before an interruption
    seconds: float  # for those still to do, one after another

    def __str__(self) -> str:
        done = f" {self.runs_done} more had ended before the interruption." if self.runs_done else ""
        theirs = f" or the baseline's {self.baseline_steps:,}" * (self.baseline_steps != self.steps)
        return (
            f"Verifying {self.settings.name} at lr {rate(self.settings.lr)} against the baseline, on "
            f"{self.seeds} fresh seed{'s' * (self.seeds != 1)}: {self.runs} run{'s' * (self.runs != 1)} of "
            f"{self.steps:,} steps{theirs}, about {duration(self.seconds)} of training.{done}"
        )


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
