"""What the user asks for."""

import re
import shlex
from collections.abc import Iterable
from typing import Literal, Self

from pydantic import ByteSize, Field, TypeAdapter, ValidationError

from optadvisor.catalog.cards import card
from optadvisor.errors import InputError
from optadvisor.guide.answers import Answers
from optadvisor.record import Record
from optadvisor.targets.source import DEFAULT_BATCH_SIZE, Source

Priority = Literal["balanced", "speed", "stability", "quality"]

MOST_RUNS = 1_000
MOST_SECONDS = 7 * 86_400
MOST_SEED = 2**31 - 1
_UNITS = {"s": 1, "sec": 1, "m": 60, "min": 60, "h": 3_600}


class Budget(Record):
    """Whichever limit is reached first ends the race."""

    runs: float | None = None  # multiples of the real run's steps, all probes together
    seconds: float | None = None

    @classmethod
    def parse(cls, text: str | None) -> Self:
        if text is None:
            return cls(runs=10, seconds=180)
        match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(x|×|s|sec|m|min|h)", str(text).strip().lower())
        if not match or float(match[1]) == 0:
            raise InputError(
                f"{text!r} is not a budget. Give a multiple of the real run's steps, such as 3x, "
                "or a time, such as 90s, 10m or 2h."
            )
        amount, unit = float(match[1]), match[2]
        budget = cls(seconds=amount * _UNITS[unit]) if unit in _UNITS else cls(runs=amount)
        if (budget.runs or 0) > MOST_RUNS or (budget.seconds or 0) > MOST_SECONDS:
            raise InputError(f"A budget of {text} is past the limit of {MOST_RUNS}x or 7 days.")
        return budget

    @property
    def is_default(self) -> bool:
        return self.runs is not None and self.seconds is not None

    def __str__(self) -> str:
        if self.is_default:
            return f"{self.runs:g}x or {self.seconds:g}s"
        return f"{self.runs:g}x" if self.runs is not None else f"{self.seconds:g}s"


class Request(Record):
    source: Source
    answers: Answers = Answers()
    budget: Budget = Budget.parse(None)
    priority: Priority = "balanced"
    optimizers: tuple[str, ...] = ()  # none: the guide and the priors choose
    seed: int = Field(default=0, ge=0, le=MOST_SEED)
    device: str | None = None
    memory: int | None = None  # bytes that no candidate may need more of; none: the device's memory

    def command(self) -> str:
        """The command line that asks for the same."""
        source = self.source
        options = {
            "--steps": source.steps,
            "--epochs": source.epochs,
            "--batch-size": None if source.batch_size == DEFAULT_BATCH_SIZE else source.batch_size,
            "--budget": None if self.budget.is_default else self.budget,
            "--priority": None if self.priority == "balanced" else self.priority,
            "--optimizers": ",".join(self.optimizers),
            "--seed": self.seed,
            "--device": self.device,
            "--memory": self.memory and f"{self.memory / 1e6:.12g}MB",
        }
        words = ["optadvisor", "recommend", *source.as_words(), *self.answers.as_flags()]
        words += [word for flag, value in options.items() if value for word in (flag, str(value))]
        return shlex.join([*words, "--", *source.arguments] if source.arguments else words)


def parse_memory(size: str | int | None) -> int | None:
    """Bytes, from text such as 8GB or 512MiB, or from a number of bytes."""
    if size is None:
        return None
    refusal = InputError(
        f"{size!r} is not an amount of memory. Give one with its unit, such as 8GB or 512MiB."
    )
    if isinstance(size, str) and not re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*([kmgt]i?)?b", size.strip().lower()):
        raise refusal
    try:
        amount = int(TypeAdapter(ByteSize).validate_python(size))
    except (ValidationError, OverflowError):
        raise refusal from None
    if amount <= 0:
        raise refusal
    return amount


def parse_optimizers(names: str | Iterable[str] | None) -> tuple[str, ...]:
    if names is None:
        return ()
    listed = [name for name in (names.split(",") if isinstance(names, str) else names) if name.strip()]
    if not listed:
        raise InputError("The list of optimizers is empty. Name some, such as adamw,muon, or leave it out.")
    return tuple(dict.fromkeys(name.strip() if ":" in name else card(name).id for name in listed))
