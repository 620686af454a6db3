"""One series of a log: its training loss, and all else that was logged along it."""

from dataclasses import dataclass, field

import numpy as np

from optadvisor.diagnose.columns import is_epoch, is_step
from optadvisor.diagnose.order import Rows
from optadvisor.evidence.blocks import Floats


@dataclass(frozen=True)
class Track:
    """Another column, on the axis of the curve's steps."""

    column: str
    steps: Floats
    values: Floats

    def between(self, first: float, last: float) -> Floats:
        """The values logged in these steps, after the one that held at the first."""
        start, end = np.searchsorted(self.steps, [first, last], side="right")
        return self.values[max(start - 1, 0) : end]


@dataclass(frozen=True)
class Change:
    point: int
    what: str  # "'stage' goes from 1 to 2"


@dataclass(frozen=True)
class Curve:
    run: str  # empty if the log holds one run and does not name it
    column: str
    step_column: str | None  # None if the points are simply counted
    steps: Floats
    losses: Floats
    notes: tuple[str, ...] = ()
    setup: str = ""  # curves that share it are seeds of one set-up
    epochs: Floats | None = None
    held_out: Track | None = None
    rate: Track | None = None
    gradient_norm: Track | None = None
    changes: tuple[Change, ...] = ()  # of the data
    resumed: Rows = field(default_factory=lambda: np.zeros(0, dtype=np.intp))

    def point_at(self, step: float) -> int:
        return max(int(np.searchsorted(self.steps, step, side="right")) - 1, 0)

    def place(self, step: float) -> str:
        """A place on the axis, in the log's own terms."""
        if self.step_column is not None and not self.counts_epochs:
            return f"step {step:,.0f}"
        if self.epochs is not None:
            return f"epoch {self.epochs[self.point_at(step)]:,.6g}"
        return f"point {step + 1:,.0f}"

    @property
    def counts_epochs(self) -> bool:
        return self.epochs is not None and self.step_column is not None and is_epoch(self.step_column)

    @property
    def starts_late(self) -> bool:
        """Whether much of the run came before the log, by a counter that is named as one."""
        if self.step_column is not None and is_step(self.step_column):
            counts = self.steps
        elif self.epochs is not None:
            counts = self.epochs
        else:
            return False
        spacing = max(np.diff(counts[:1000]).max(initial=0), 1)
        return bool(len(counts) > 1 and counts[0] > max(3 * spacing, np.ptp(counts) / 4))

    @property
    def epoch_starts(self) -> Rows:
        """The first point of each epoch but the first."""
        if self.epochs is None:
            return np.zeros(0, dtype=np.intp)
        # An epoch that is logged as a fraction, 1.98 and then 2.0, ends on the whole number.
        return np.flatnonzero(np.diff(np.maximum(np.ceil(self.epochs), (self.epochs % 1).any())) > 0) + 1
