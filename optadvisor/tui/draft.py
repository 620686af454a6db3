"""What the user has said so far. It outlives the screens, so going back loses nothing."""

import shlex
from dataclasses import dataclass, field
from functools import reduce

from optadvisor.errors import InputError
from optadvisor.guide.answers import Answers
from optadvisor.request import MOST_SEED, Budget, Priority, Request
from optadvisor.targets.profile import Profile
from optadvisor.targets.source import Source, find_source

LARGE_BATCH = 2_000  # examples a step

Answer = str | bool | None


@dataclass(frozen=True)
class Target:
    """A script, a model file or a probe as it was named, which may not load."""

    name: str
    arguments: tuple[str, ...] = ()
    steps: int | None = None
    epochs: float | None = None
    batch_size: int | None = None
    score: str | None = None
    maximize: bool = False
    is_module: bool = False

    def source(self) -> Source:
        target, module = (None, self.name) if self.is_module else (self.name, None)
        sizes = (self.steps, self.epochs, self.batch_size)
        return find_source(
            target, self.arguments, *sizes, module=module, score=self.score, maximize=self.maximize
        )

    @property
    def is_script(self) -> bool:
        try:
            return Target(self.name, is_module=self.is_module).source().kind == "script"
        except InputError:
            return False


@dataclass(frozen=True)
class Checked:
    source: Source
    profile: Profile
    device: str = ""


@dataclass
class Draft:
    """The plan's fields are kept as they were typed."""

    checked: Checked | None = None
    said: dict[str, Answer] = field(default_factory=dict)  # by the guide's fields; None is "not sure"
    optimizers: tuple[str, ...] | None = None  # None: the guide and the priors choose
    priority: Priority = "balanced"
    budget: str = ""
    seed: str = ""
    device: str = ""
    cluster: str = ""

    def revealed(self) -> dict[str, tuple[Answer, str]]:
        """The answers that the model gives, each with its evidence."""
        if self.checked is None:
            return {}
        profile = self.checked.profile
        found: dict[str, tuple[Answer, str]] = {"no_gradients": (False, "its backward pass works")}
        if profile.sparse_gradients:
            found["regime"] = ("sparse", "it has sparse gradients")
        elif profile.batch_size and not profile.full_batch:
            examples = profile.batch_size * profile.loop.accumulate
            regime = "large-batch" if examples >= LARGE_BATCH else "minibatch"
            found["regime"] = (regime, f"a step takes {examples:,} examples")
        return found

    def given(self) -> dict[str, Answer]:
        return {name: answer for name, (answer, _) in self.revealed().items()} | self.said

    def answers(self, **others: Answer) -> Answers:
        given = self.given() | others
        return reduce(lambda answers, pair: answers.with_answer(*pair), given.items(), Answers())

    def request(self) -> Request:
        assert self.checked
        if self.optimizers == ():
            raise InputError("No candidate is ticked. Tick some, or let the advisor choose.")
        return Request(
            source=self.checked.source,
            answers=self.answers(),
            budget=Budget.parse(self.budget or None),
            priority=self.priority,
            optimizers=self.optimizers or (),
            seed=whole_number(self.seed, "The seed", MOST_SEED) or 0,
            device=self.device or None,
        )

    def command(self, request: Request) -> str:
        """A request does not say where it runs, so the cluster is added."""
        words = shlex.split(request.command())
        return shlex.join([*words[:3], *(["--cluster", self.cluster] if self.cluster else []), *words[3:]])


def whole_number(text: str, what: str, most: int = 10**9) -> int | None:
    """None where the field is empty."""
    if not text.strip():
        return None
    try:
        if 0 <= (number := int(text)) <= most:
            return number
    except ValueError:
        pass
    raise InputError(f"{what} must be a whole number up to {most:,}, not {text!r}.")
