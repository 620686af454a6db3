"""What a user tells the guide."""

from typing import Literal

from optadvisor.record import Record

RegimeName = Literal["minibatch", "large-batch", "sparse"]
TuningName = Literal["none", "some", "ample"]


class Answers(Record):
    """Every answer is optional; the default means "not sure"."""

    regime: RegimeName | None = None
    tuning: TuningName | None = None
    unstable: bool = False
    tradeoff: bool = False
    last_points: bool = False
    no_gradients: bool = False
    fine_tuning: bool = False

    def as_flags(self) -> list[str]:
        """The command-line arguments that give these answers."""
        flags: list[str] = []
        for field, value in self.model_dump(exclude_defaults=True).items():
            flag = f"--{field.replace('_', '-')}"
            flags += [flag] if value is True else [flag, value]
        return flags

    def with_answer(self, field: str, value: str | bool | None) -> "Answers":
        """A copy with one question answered, or unanswered if `value` is None."""
        others = self.model_dump(exclude={field})
        return Answers.model_validate(others if value is None else others | {field: value})
