"""What was understood about a script or a framework's objects, as plain values."""

from typing import Literal

from optadvisor.record import Record
from optadvisor.targets.schedule import ScheduleCurve

BY_HAND = "Rate set by hand"


class Fact(Record):
    """One thing that was seen, and the user's line where it happens."""

    label: str  # such as "Optimizer" or "Schedule"
    text: str
    file: str | None = None  # relative to the working folder, where it is inside it
    line: int | None = None


class Host(Record):
    """One of the script's optimizers. A candidate stands in for it, on the same parameters."""

    ordinal: int  # among all the optimizers that the script builds
    names: tuple[str, ...]  # of its parameters, in its own order
    curve: ScheduleCurve | None = None


class Scoring(Record):
    """How a probe gets its score once its last step is taken."""

    # "printed": the script runs on to its next evaluation. "losses": the same, but it prints no score, so
    # the losses that it computes there are averaged. "upcoming": it has no evaluation.
    means: Literal["framework", "printed", "losses", "upcoming"] = "upcoming"
    label: str | None = None
    maximize: bool = False
    loss_label: str | None = None  # a held-out loss, where the score is something else
    prints: int = 0  # how often one evaluation prints the label; 0 where that varies
    follows_evaluation: bool = True  # False for a score that is printed with no evaluation before it
    holds_out: bool = False  # the upcoming batches are of examples that were kept out of training
    between_epochs: bool = False  # so the epoch can be ended early


class Understanding(Record):
    framework: Literal["trainer", "lightning"] | None = None
    facts: tuple[Fact, ...] = ()
    unseen: tuple[str, ...] = ()  # whole sentences, for the result's limits
    # The lines that an export replaces or makes needless: "Optimizer", "Scheduler" and "Rate set by hand".
    replaced: tuple[Fact, ...] = ()
    files: tuple[str, ...] = ()  # of its code, relative to its own folder
    hosts: tuple[Host, ...] = ()
    parts: tuple[str, ...] = ()  # the variables that begin those names, where no one module holds them all
    scoring: Scoring = Scoring()
    loader: int | None = None  # the training loader, among those that the script iterates
    examples_a_step: int | None = None
    initial_draws: tuple[int, int] = (0, 0)  # the range of random initialisations that are the model's
    needs_group: bool = False  # it runs only under torchrun's variables
    careful: bool = False  # it fails unless frozen steps are computed in full
    relative_writes: tuple[str, ...] = ()  # lines that work out a new rate from the one that they read

    @property
    def hand_set(self) -> list[Fact]:
        return [fact for fact in self.replaced if fact.label == BY_HAND]
