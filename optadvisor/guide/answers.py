"""What a user tells the guide."""

from typing import Literal

from pydantic import Field

from optadvisor.record import Record

RegimeName = Literal["minibatch", "large-batch", "sparse"]
TuningName = Literal["none", "some", "ample"]


def flag_for(field: str) -> str:
    return f"--{field.replace('_', '-')}"


class Answers(Record):
    """Every answer is optional; the default means "not sure". The flags and keywords are made from these."""

    regime: RegimeName | None = Field(
        default=None, description="Ordinary mini-batches, very large ones, or sparse features."
    )
    tuning: TuningName | None = Field(
        default=None, description="How much hyperparameter search you can afford."
    )
    unstable: bool = Field(default=False, description="The loss swings, spikes or blows up.")
    tradeoff: bool = Field(default=False, description="You want a dial between speed and stability.")
    last_points: bool = Field(default=False, description="The last points of test accuracy matter.")
    no_gradients: bool = Field(default=False, description="The objective has no gradients.")
    fine_tuning: bool = Field(default=False, description="You start from pretrained weights.")

    def as_flags(self) -> list[str]:
        """The command-line arguments that give these answers."""
        flags: list[str] = []
        for field, value in self.model_dump(exclude_defaults=True).items():
            flags += [flag_for(field)] if value is True else [flag_for(field), value]
        return flags

    def as_command(self, *more_flags: str) -> str:
        """The race that measures what these answers suggest. `train.py` stands for the user's program."""
        return " ".join(["optadvisor", "recommend", "train.py", *self.as_flags(), *more_flags])

    def with_answer(self, field: str, value: str | bool | None) -> "Answers":
        """A copy with one question answered, or unanswered if `value` is None."""
        others = self.model_dump(exclude={field})
        return Answers.model_validate(others if value is None else others | {field: value})
