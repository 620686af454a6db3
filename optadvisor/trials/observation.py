"""What a race has measured."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from optadvisor.record import Record
from optadvisor.trials.values import Cohort, Outcome, Settings, Trial

# "search" probes choose the leader. "side" probes answer other questions, such as whether the run overfits.
# "confirm" and "baseline" are the two sides of the pairs on fresh seeds. "verify" is either side of a
# pair at full length that the user asked for.
Purpose = Literal["search", "side", "confirm", "baseline", "verify"]


class Fidelity(NamedTuple):
    """How much of the real run a probe is. Only probes of one fidelity are compared."""

    steps: int
    data_fraction: float = 1.0


@dataclass(frozen=True)
class Observation:
    trial: Trial
    outcome: Outcome
    purpose: Purpose

    @property
    def settings(self) -> Settings:
        return self.trial.settings

    @property
    def optimizer(self) -> str:
        return self.trial.settings.optimizer

    @property
    def fidelity(self) -> Fidelity:
        return Fidelity(self.trial.steps, self.trial.data_fraction)

    @property
    def score(self) -> float:
        """Lower is better, and infinite where the trial diverged or failed."""
        return math.inf if self.outcome.score is None else self.outcome.score

    @property
    def merit(self) -> float:
        """The score, with the loss to break ties: a score such as accuracy has many."""
        loss = self.outcome.held_out_loss
        return self.score if loss in (None, self.score) else self.score + 1e-9 * (loss or 0)


class CohortRecord(Record):
    lap: int
    round: int
    index: int
    cohort: Cohort
    purposes: tuple[Purpose, ...]
    outcomes: tuple[Outcome, ...]

    @property
    def observations(self) -> list[Observation]:
        return list(map(Observation, self.cohort.trials, self.outcomes, self.purposes))
