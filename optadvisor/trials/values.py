"""Trials, cohorts and their outcomes, as values that can be stored and sent anywhere."""

import hashlib
from dataclasses import dataclass
from typing import Any, Literal

from optadvisor.catalog.cards import YOUR_SETUP
from optadvisor.record import Record


class Schedule(Record):
    shape: Literal["linear", "cosine", "constant", "own"] = "linear"  # "own" is the user's scheduler
    warmup: float = 0.05  # a share of the run


class Settings(Record):
    optimizer: str
    hyperparameters: dict[str, Any]
    schedule: Schedule = Schedule()

    @property
    def is_baseline(self) -> bool:
        """Whether these are settings of the user's own set-up."""
        return self.optimizer == YOUR_SETUP.id

    @property
    def lr(self) -> float:
        return float(self.hyperparameters["lr"])

    @property
    def weight_decay(self) -> float:
        return float(self.hyperparameters.get("weight_decay", 0))

    def changed(self, **hyperparameters: Any) -> "Settings":
        return self.model_copy(update={"hyperparameters": self.hyperparameters | hyperparameters})


class Trial(Record):
    settings: Settings
    steps: int  # 0 scores the untrained model
    data_fraction: float = 1.0
    seed: int


class Cohort(Record):
    """Trials that share their batches, and the fixed way in which they run."""

    trials: tuple[Trial, ...]
    lanes: bool
    threads: int = 1
    held_out_batches: int
    folds: bool = False  # also take the user's score on parts of the held-out data, to judge its noise

    @property
    def steps(self) -> int:
        return sum(trial.steps for trial in self.trials)

    @property
    def key(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]


class Outcome(Record):
    status: Literal["ok", "diverged", "failed"]
    steps: int  # updates made
    losses: tuple[float, ...] = ()  # the training loss of each step
    held_out_loss: float | None = None
    score: float | None = None  # lower is better: the held-out loss, or the user's score or its negative
    fold_scores: tuple[float, ...] = ()  # the score on disjoint parts of the held-out data
    seconds: float = 0.0  # spent training; a cohort's time is shared evenly among its lanes
    path: tuple[tuple[float, float], ...] = ()  # the weights at each step, for a model that has only two
    reason: str | None = None
    out_of_memory: bool = False
    lost_device: bool = False  # its process could not use the GPU afterwards
    other_scores: dict[str, float] = {}  # every entry of a dict from `evaluate`, as the user gave it
    gain_over_constant: float | None = None  # a share of the loss that the model's mean output would have
    peak_bytes: int | None = None  # of the weights, gradients, optimizer state and activations


@dataclass(frozen=True)
class Heartbeat:
    """A running cohort's note: how far each trial is, and its mean loss since the last note."""

    first_trial: int
    step: int
    losses: tuple[float, ...] = ()


@dataclass(frozen=True)
class Mismatch:
    """A worker's answer when what it loaded is not what was inspected, so its curves would not compare."""

    difference: str
