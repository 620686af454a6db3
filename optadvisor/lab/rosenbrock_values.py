"""What the Rosenbrock experiment is asked, and what it finds."""

import math
from typing import Any

from optadvisor.evidence.behavior import Behavior
from optadvisor.lab.protocols import ProtocolName
from optadvisor.record import Record

DIFFICULTIES = (1.0, 10.0, 100.0, 1000.0)


class Plan(Record):
    protocol: ProtocolName
    b: tuple[float, ...]  # ascending
    trials: int
    starts: int
    final_starts: int
    steps: int
    seed: int


class Row(Record):
    """One tuned optimizer at one b. Means leave out the runs that diverged, and are None if all did."""

    optimizer: str
    b: float
    auc: float | None
    best_loss: float | None
    final_loss: float | None
    behavior: Behavior
    evidence: str
    diverged: int  # runs whose mean loss is above that of the worst start, or is not finite
    late_rises: float | None  # the share of steps in the second half at which the loss rises
    transfer_ratio: float | None  # AUC under the settings of the largest b, over `auc`
    hyperparameters: dict[str, Any]


class Drawing(Record):
    """A row's curves, thinned for the report."""

    steps: tuple[int, ...]
    mean_loss: tuple[float, ...]
    mean_best_loss: tuple[float, ...]
    paths: tuple[tuple[tuple[float, float], ...], ...]


class Measured(Record):
    """One optimizer's rows and drawings, in the order of the plan's b."""

    rows: tuple[Row, ...]
    drawings: tuple[Drawing, ...]


class Robustness(Record):
    optimizer: str
    transfer_ratio: float | None  # the worst; None if a transfer diverged
    lr_spread: float  # the highest tuned rate over the lowest


class Results(Plan):
    command: str
    versions: dict[str, str]
    fallbacks: tuple[str, ...]  # optimizers with no matrix to work on here, whose rows show another rule
    results: tuple[Row, ...]
    robustness: tuple[Robustness, ...]  # empty with one b

    def ranked(self, b: float) -> list[Row]:
        return sorted((row for row in self.results if row.b == b), key=lambda row: row.auc or math.inf)
