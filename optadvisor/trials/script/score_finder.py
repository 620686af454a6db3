"""Working out which of a script's numbers is its score, from what it does once its weights are frozen."""

from collections.abc import Iterable

from optadvisor import labelled
from optadvisor.errors import InputError
from optadvisor.targets.script.facts import Scoring
from optadvisor.targets.script.lines import Line, running_line
from optadvisor.targets.script.printed import numbers_in
from optadvisor.targets.source import Source

LABELS_SHOWN = 12


class ScoreFinder:
    """It is told of events in order. A stretch is all that happens between two backward passes."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.scoring: Scoring | None = None
        self.line: Line | None = None
        self.evaluations = 0
        self._is_evaluating = self._between_epochs = False
        self._stretch: list[
            tuple[str, bool, bool]
        ] = []  # a label, if it is on a bar, if it follows evaluation
        self._lines: dict[str, Line | None] = {}
        self._after_evaluation: dict[str, None] = {}
        self._losses_line: Line | None = None
        self._has_losses = False

    def on_evaluation(self, *, between_epochs: bool) -> None:
        if self._is_evaluating:
            return
        self._is_evaluating = True
        self.evaluations += 1
        if self.evaluations == 1:
            self._between_epochs, self._losses_line = between_epochs, running_line()
        elif self._has_losses:  # it has had its chance to print one
            self._take_losses()

    def on_evaluation_loss(self) -> None:
        self._has_losses |= self.evaluations == 1 and self._source.score is None

    def on_line(self, line: str, *, is_bar: bool, follows_evaluation: bool) -> None:
        for label, _ in numbers_in(line):
            self._stretch.append((label, is_bar, follows_evaluation))
            if label not in self._lines:
                self._lines[label] = running_line()
            if self._is_evaluating:
                self._after_evaluation[label] = None

    def offer(self, labels: Iterable[str]) -> None:
        """A framework's own, to be listed if none can be chosen."""
        self._after_evaluation |= dict.fromkeys(labels)

    def end_stretch(self) -> None:
        stretch, self._stretch, self._is_evaluating = self._stretch, [], False
        labels = [label for label, _, follows in stretch if follows]
        if self.scoring is None and (scoring := self.among(labels, "printed")):
            is_redrawn = any(is_bar and label == scoring.label for label, is_bar, _ in stretch)
            is_held_out = labelled.is_held_out(scoring.label or "")
            facts = {
                "prints": 0 if is_redrawn else labels.count(scoring.label or ""),
                "between_epochs": self._between_epochs and self.evaluations == 1 and is_held_out,
            }
            self.scoring, self.line = scoring.model_copy(update=facts), self._lines[scoring.label or ""]

    def among(self, labels: Iterable[str], means: str) -> Scoring | None:
        known, asked = list(labels), self._source.score
        held_out = labelled.held_out_scores(known)
        if means == "framework":  # all that its validation logs is held out, whatever it is called
            measures = [label for label in known if labelled.higher_is_better(label) is not None]
            held_out = held_out or sorted(measures, key=lambda label: not labelled.is_loss(label))
        fitting = labelled.matching(known, asked) if asked else held_out[:1]
        if len(fitting) > 1:
            raise InputError(
                f"--score {asked!r} fits several of its labels: {_listed(fitting)}. Give one of them."
            )
        if not fitting:
            return None
        return Scoring.model_validate(
            {
                "means": means,
                "label": fitting[0],
                "maximize": self._source.maximize or bool(labelled.higher_is_better(fitting[0])),
                "loss_label": next(filter(labelled.is_loss, [*fitting, *held_out]), None),
            }
        )

    @property
    def has_a_way(self) -> bool:
        return self.scoring is not None or self._has_losses

    def conclude(self) -> Scoring:
        self.end_stretch()
        self._take_losses()
        if self.scoring:
            return self.scoring
        name, asked = self._source.name, self._source.score
        if asked and not self.evaluations and (scoring := self.among(self._lines, "printed")):
            self.line = self._lines[scoring.label or ""]
            return scoring.model_copy(update={"follows_evaluation": False})
        if asked:
            raise InputError(
                f"{name} prints no number after {asked!r}{' once it has evaluated' if self.evaluations else ''}. "
                f"Its labels are: {_listed(self._after_evaluation or self._lines) or 'none'}."
            )
        if measures := [label for label in self._after_evaluation if _may_be_held_out(label)]:
            raise InputError(
                f"{name} evaluates, but does not say which of its numbers is held out. "
                f"Give --score with one of: {_listed(measures)}. Add --maximize if higher is better."
            )
        return Scoring(means="upcoming")

    def _take_losses(self) -> None:
        if self.scoring is None and self._has_losses:
            self.scoring = Scoring(means="losses", between_epochs=self._between_epochs)
            self.line = self._losses_line


def _may_be_held_out(label: str) -> bool:
    counts = {"epoch", "step", "iter", "iteration", "batch", "lr", "time", *labelled.TRAINING}
    return counts.isdisjoint(labelled.words(label)) and not labelled.is_loss(label)


def _listed(labels: Iterable[str]) -> str:
    return ", ".join(map(repr, list(labels)[:LABELS_SHOWN]))
