"""A user's own loss logs: their behaviour, and the guide's remedy for it."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import Field, SkipValidation

from optadvisor.diagnose.curve import Curve
from optadvisor.diagnose.overfitting import Overfitting
from optadvisor.diagnose.read import name_of, read_log
from optadvisor.diagnose.reading import Reading, read_curve
from optadvisor.errors import InputError
from optadvisor.evidence.auc import auc
from optadvisor.evidence.behavior import MEANINGS, Behavior, Finding, combined
from optadvisor.evidence.blocks import Floats
from optadvisor.guide.answers import Answers
from optadvisor.guide.content import Note, content
from optadvisor.guide.tree import Guidance, consult
from optadvisor.record import Record

# Of different set-ups, the one that fares worst is reported.
_WORST_FIRST = ("diverged", "oscillating", "mixed", "stalled", "start-dependent", "asymptotic")
_MOST_PLOTTED = 100_000  # points
_MOST_FINDINGS = 12
Line = tuple[list[float], list[float]]  # steps and losses


class LoggedRun(Record):
    name: str  # distinct within a diagnosis
    column: str
    step_column: str | None  # None if the points are simply counted
    held_out_column: str | None
    points: int
    first_step: int
    last_step: int
    auc: float
    behavior: Behavior
    overfitting: Overfitting | None
    notes: tuple[str, ...]  # on how it was read
    # For plots; too long to print.
    steps: SkipValidation[list[float]] = Field(exclude=True, repr=False)
    losses: SkipValidation[list[float]] = Field(exclude=True, repr=False)
    held_out: SkipValidation[Line | None] = Field(exclude=True, repr=False)


class Diagnosis(Record):
    behavior: Behavior  # of the training loss
    meaning: str
    evidence: str
    findings: tuple[str, ...]  # from the rest of the log
    overfits: bool
    too_few_points: bool
    unstable: bool  # the answer to the guide's "is training unstable?"
    advice: tuple[Note, ...]
    guidance: Guidance | None  # the guide's answer, if training is unstable
    command: str  # that would test the cure
    runs: tuple[LoggedRun, ...]

    @property
    def headline(self) -> str:
        return f"{self.behavior}, and it overfits" if self.overfits else self.behavior

    def plotted(self) -> tuple[dict[str, list[float]], dict[str, list[float]]]:
        """The steps and the losses of each line, by name. Held-out losses would crowd a plot of many runs."""
        log = self.runs[0].name.rpartition(" (")[0] + " ("
        in_one_log = all(run.name.startswith(log) and run.name.endswith(")") for run in self.runs)
        lines = {
            run.name[len(log) : -1] if in_one_log else run.name: (run.steps, run.losses) for run in self.runs
        }
        if len(self.runs) == 1 and (run := self.runs[0]).held_out:
            lines = {run.column: (run.steps, run.losses), str(run.held_out_column): run.held_out}
        return {name: line[0] for name, line in lines.items()}, {
            name: line[1] for name, line in lines.items()
        }


@np.errstate(all="ignore")  # NaN and infinity are ordinary values in a log
def diagnose(paths: Sequence[str | Path], column: str | None = None) -> Diagnosis:
    """Judge the logs together, as seeds of one set-up. The path `-` is standard input."""
    if not paths:
        raise InputError("Name at least one log.")
    named = [
        (f"{name_of(path)} ({curve.run})" if curve.run else name_of(path), curve)
        for path in dict.fromkeys(map(Path, paths))
        for curve in read_log(path.expanduser(), column)
    ]
    curves = [curve for _, curve in named]
    readings = [read_curve(curve) for curve in curves]
    finding = _overall(curves, readings)
    unstable = content().treatments[finding.behavior].unstable
    guidance = consult(Answers(unstable=True)) if unstable else None
    overfit = [curve for curve, reading in zip(curves, readings, strict=True) if reading.overfitting]
    findings = [
        f"{curve.run or name}: {text}" if len(named) > 1 else text
        for (name, curve), reading in zip(named, readings, strict=True)
        for text in _findings(reading)
    ]
    if len(findings) > _MOST_FINDINGS:
        findings[_MOST_FINDINGS:] = [f"There are {len(findings) - _MOST_FINDINGS:,} more such findings."]
    is_level = finding.behavior == "asymptotic" and all(one.treatment == "level" for one in readings)
    return Diagnosis(
        **finding.model_dump(),
        meaning="The loss is level, as it is late in a run." if is_level else MEANINGS[finding.behavior],
        findings=tuple(findings),
        overfits=bool(overfit),
        unstable=unstable,
        advice=_advice(finding, readings) + (guidance.remedies if guidance else ()),
        guidance=guidance,
        command=Answers(unstable=unstable).as_command(*_flags(finding, overfit)),
        runs=tuple(_logged(name, curve, one) for (name, curve), one in zip(named, readings, strict=True)),
    )


def _overall(curves: list[Curve], readings: list[Reading]) -> Finding:
    setups: dict[str, list[Reading]] = {}
    for curve, reading in zip(curves, readings, strict=True):
        setups.setdefault(curve.setup, []).append(reading)
    found = {
        setup: combined([one.finding for one in seeds], [one.judged for one in seeds])
        for setup, seeds in setups.items()
    }
    ranked = sorted(
        found, key=lambda setup: (found[setup].too_few_points, _WORST_FIRST.index(found[setup].behavior))
    )
    worst = found[ranked[0]]
    if len(found) == 1:
        return worst
    evidence = f"It has {len(found):,} set-ups, each judged alone. For {ranked[0]}: {worst.evidence}"
    return worst.model_copy(update={"evidence": evidence})


def _findings(reading: Reading) -> list[str]:
    said = [remark.finding for remark in reading.remarks]
    if found := reading.overfitting:
        rise = f"{found.column!r} rises from {found.lowest:.3g} there to {found.last:.3g}"
        said.insert(0, f"It overfits from {found.since} on: {rise}, while the training loss does not.")
    return said


def _advice(finding: Finding, readings: list[Reading]) -> tuple[Note, ...]:
    """What this log suggests, and then what its kind of fault calls for."""
    own = [remark.remedy for reading in readings for remark in reading.remarks if remark.remedy][:3]
    own += [
        f"Use the checkpoint from {reading.overfitting.since}, or stop there."
        for reading in readings
        if reading.overfitting and len(readings) == 1
    ]
    kinds = [reading.treatment for reading in readings if reading.treatment]
    if finding.behavior != "asymptotic":
        kinds = [kind for kind in kinds if kind != "level"]
    if finding.too_few_points:
        kinds.append("too-few-points")
    elif finding.behavior != "asymptotic" or not kinds:
        kinds.insert(0, finding.behavior)
    general = [note for kind in dict.fromkeys(kinds) for note in content().treatments[kind].remedies]
    return (*(Note(section="optadvisor", text=text) for text in dict.fromkeys(own)), *general)


def _flags(finding: Finding, overfit: list[Curve]) -> list[str]:
    """Only a race at the real length meets the overfitting that it is to cure."""
    flags = ["--priority", "stability"] if finding.behavior == "start-dependent" else []
    for curve in overfit[:1]:
        if curve.epochs is not None:
            counts_from_0 = curve.epochs[0] == 0 and not (curve.epochs % 1).any()
            flags += ["--epochs", str(math.ceil(curve.epochs[-1]) + counts_from_0)]
        elif curve.step_column is not None:
            flags += ["--steps", str(int(curve.steps[-1]) + (curve.steps[0] == 0 and curve.steps[1] == 1))]
    return flags


def _logged(name: str, curve: Curve, reading: Reading) -> LoggedRun:
    steps, losses = _for_plots(curve.steps, curve.losses)
    return LoggedRun(
        name=name,
        column=curve.column,
        step_column=curve.step_column,
        held_out_column=curve.held_out and curve.held_out.column,
        points=len(curve.losses),
        first_step=int(curve.steps[0]),
        last_step=int(curve.steps[-1]),
        auc=auc(curve.losses, curve.steps),
        behavior=reading.finding.behavior,
        overfitting=reading.overfitting,
        notes=curve.notes,
        steps=steps,
        losses=losses,
        held_out=curve.held_out and _for_plots(curve.held_out.steps, curve.held_out.values),
    )


def _for_plots(steps: Floats, losses: Floats) -> Line:
    """Of a very long curve, the highest and lowest loss of each stretch."""
    if len(losses) > _MOST_PLOTTED:
        starts = np.arange(0, len(losses), 2 * len(losses) // _MOST_PLOTTED + 1)
        extremes = [pick.reduceat(losses, starts) for pick in (np.maximum, np.minimum)]
        steps, losses = np.append(steps[starts].repeat(2)[:-1], steps[-1]), np.column_stack(extremes).ravel()
    return steps.tolist(), losses.tolist()
