"""A user's own loss logs: their behaviour, and the guide's remedy for it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import Field, SkipValidation

from optadvisor.diagnose.curves import Curve
from optadvisor.diagnose.read import read_log
from optadvisor.errors import InputError
from optadvisor.evidence.auc import auc
from optadvisor.evidence.behavior import MEANINGS, Behavior, classify
from optadvisor.guide.answers import Answers
from optadvisor.guide.content import Note, content
from optadvisor.guide.tree import Guidance, consult
from optadvisor.record import Record


class LoggedRun(Record):
    name: str  # distinct within a diagnosis
    column: str
    step_column: str | None  # None if the points are simply counted
    points: int
    first_step: int
    last_step: int
    auc: float
    notes: tuple[str, ...]
    # For plots; too long to print.
    steps: SkipValidation[list[float]] = Field(exclude=True, repr=False)
    losses: SkipValidation[list[float]] = Field(exclude=True, repr=False)


class Diagnosis(Record):
    behavior: Behavior
    meaning: str
    evidence: str
    too_few_points: bool
    unstable: bool  # the answer to the guide's "is training unstable?"
    advice: tuple[Note, ...]
    guidance: Guidance | None  # the guide's answer, if training is unstable
    runs: tuple[LoggedRun, ...]


LOG_MORE = Note(
    section="optadvisor", text="Log the loss more often, at every step if you can, and try again."
)


def diagnose(paths: Sequence[str | Path], column: str | None = None) -> Diagnosis:
    """Judge the logs together, as seeds of one set-up."""
    if not paths:
        raise InputError("Name at least one log.")
    runs = [run for path in dict.fromkeys(map(Path, paths)) for run in _runs_in(path, column)]
    finding = classify([run.losses for run in runs])
    treatment = content().treatments[finding.behavior]
    guidance = consult(Answers(unstable=True)) if treatment.unstable else None
    advice = treatment.remedies + (guidance.remedies if guidance else ())
    return Diagnosis(
        **finding.model_dump(),
        meaning=MEANINGS[finding.behavior],
        unstable=treatment.unstable,
        advice=(LOG_MORE,) if finding.too_few_points else advice,
        guidance=guidance,
        runs=tuple(runs),
    )


def _runs_in(path: Path, column: str | None) -> list[LoggedRun]:
    return [
        LoggedRun(
            name=f"{path} ({curve.run})" if curve.run else str(path),
            column=curve.column,
            step_column=curve.step_column,
            points=len(curve.losses),
            first_step=int(curve.steps[0]),
            last_step=int(curve.steps[-1]),
            auc=auc(curve.losses, curve.steps),
            notes=curve.notes + _remarks(curve),
            steps=curve.steps.tolist(),
            losses=curve.losses.tolist(),
        )
        for curve in read_log(path.expanduser(), column)
    ]


def _remarks(curve: Curve) -> tuple[str, ...]:
    broken = ~np.isfinite(curve.losses)
    if broken.any():
        where = f" at {curve.step_column!r} {curve.steps[broken][0]:,.0f}" if curve.step_column else ""
        return (f"The first loss that is not finite is point {broken.argmax() + 1:,}{where}.",)
    # The behaviour ignores the loss's zero, so only this can tell that all of the fall is negligible.
    if len(curve.losses) > 1 and np.ptp(curve.losses) < 0.01 * abs(curve.losses[0]):
        return ("The loss moves by less than 1% of its value. Check that the model is learning at all.",)
    return ()
