"""What was understood about a workload: all that the race needs to know without torch."""

from typing import Literal

from optadvisor.catalog.cards import YOUR_SETUP, Card, card
from optadvisor.record import Record

Role = Literal["hidden", "edge", "vector"]
ROLES: dict[Role, str] = {"hidden": "hidden matrices", "edge": "embeddings and head", "vector": "1-D tensors"}

HeldOutKind = Literal["given", "examples", "batches", "upcoming"]
HELD_OUT_KINDS: dict[HeldOutKind, str] = {
    "given": "your val_dataloader",
    "examples": "examples set aside from the training data",
    "batches": "whole batches set aside from the training data",
    "upcoming": "batches not yet trained on",
}


class Group(Record):
    role: Role
    lr_scale: float
    names: tuple[str, ...]
    size: int


class CurrentSetup(Record):
    """The user's own `configure_optimizers`."""

    name: str  # the optimizer's class
    lr: float  # the highest rate of any group at any step
    weight_decay: float
    scheduler: str | None
    state_size: float
    function: str  # "module:name", for an export to call


class Loop(Record):
    """How the user's loop trains, and so how probes do."""

    accumulate: int = 1
    clip_grad_norm: float | None = None
    autocast: str | None = None


class Work(Record):
    """Counts from one traced step, for the fixed cost model."""

    model: float  # floating-point operations, with an allowance for each call's overhead
    matrices: float  # operations in one product of each hidden matrix with a square of its shorter side


class Timing(Record):
    """Measured, so never an input to a race under a step budget."""

    load_seconds: float
    step_seconds: float
    held_out_batch_seconds: float
    memory_bytes: int
    batch_seconds: float = 0  # to load a batch that is not cached


class Fingerprint(Record):
    code: str
    weights: str
    data: str

    def difference(self, other: "Fingerprint") -> str | None:
        if self.code != other.code:
            return "the model file, or a module beside it, has changed"
        if self.data != other.data:
            return "the data has changed: its first batches or its held-out batches differ"
        return "the model's first weights have changed" if self.weights != other.weights else None


class Profile(Record):
    steps: int | None  # None where neither the file nor the caller gives the length
    steps_per_epoch: int | None
    batch_size: int | None
    parameters: int
    groups: tuple[Group, ...]
    held_out: HeldOutKind
    held_out_batches: int
    smallest_fraction: float  # of the data that a scale model can use; 1 where there can be none
    own_score: bool
    maximize: bool
    sparse_gradients: bool
    batch_norm: bool
    full_batch: bool
    noiseless: bool = False  # a full batch, and a loss that draws no random numbers
    loop: Loop
    current: CurrentSetup | None
    device: str
    lanes: int  # the most that a cohort may hold; 0 where only the plain loop is right
    threads: int
    work: Work
    timing: Timing
    fingerprint: Fingerprint
    versions: dict[str, str]
    notes: tuple[str, ...] = ()
    pretrained: float = 0  # the share of the model's weights that had been trained before this run
    adapters: bool = False  # the trainable weights are mostly low-rank adapters, as in LoRA
    own_candidates: tuple[Card, ...] = ()

    @property
    def score_name(self) -> str:
        return "score" if self.own_score else "held-out loss"

    def candidate(self, optimizer: str) -> Card:
        """The run's registry: the catalogue, the user's set-up and the user's own candidates."""
        if optimizer == YOUR_SETUP.id and self.current:
            facts = {"name": f"your {self.current.name}", "state_size": self.current.state_size}
            return YOUR_SETUP.model_copy(update=facts)
        return next((own for own in self.own_candidates if own.id == optimizer), None) or card(optimizer)
