"""The guide's content, validated as it is read from `knowledge/guide.toml`."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from optadvisor.guide.answers import Answers
from optadvisor.record import Record

Criterion = Literal["auc", "behavior", "robustness", "cost"]


class Note(Record):
    text: str
    section: str  # of the survey, or "optadvisor" for an addition of ours

    @property
    def cited(self) -> str:
        return self.text if self.section == "optadvisor" else f"{self.text} (Survey {self.section})"


class Reason(Note):
    optimizer: str


class Choice(Record):
    value: str | bool | None  # for `Answers.with_answer`
    label: str
    detail: str


class Question(Record):
    field: str  # of `Answers`
    text: str
    why: str
    choices: tuple[Choice, ...]


class Rule(Record):
    """What follows from one answer."""

    field: str
    value: str | bool
    reasons: tuple[Reason, ...] = ()
    remedies: tuple[Note, ...] = ()
    weights: dict[Criterion, PositiveFloat] = Field(default_factory=dict)
    small_batches: bool = False


class Treatment(Record):
    """What to do about a behaviour seen in a loss curve."""

    unstable: bool = False
    remedies: tuple[Note, ...]


class Content(Record):
    questions: tuple[Question, ...]
    out_of_scope: Note
    default: Reason
    rules: tuple[Rule, ...]
    sanity_checks: tuple[Note, ...]
    treatments: dict[str, Treatment]

    @model_validator(mode="after")
    def _names_only_real_answers(self) -> Self:
        for rule in self.rules:
            Answers().with_answer(rule.field, rule.value)
        for question in self.questions:
            for choice in question.choices:
                Answers().with_answer(question.field, choice.value)
        return self


@cache
def content() -> Content:
    file = files("optadvisor.knowledge") / "guide.toml"
    return Content(**tomllib.loads(file.read_text(encoding="utf-8")))
