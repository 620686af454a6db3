"""What was understood about a workload: all that the race needs to know without torch."""

from typing import Any, Literal

from optadvisor.catalog.cards import YOUR_SETUP, Card, card
from optadvisor.record import Record
from optadvisor.targets.schedule import ScheduleCurve
from optadvisor.targets.script.facts import Understanding

Role = Literal["hidden", "edge", "vector"]
ROLES: dict[Role, str] = {"hidden": "hidden matrices", "edge": "embeddings and head", "vector": "1-D tensors"}

HeldOutKind = Literal["given", "examples", "batches", "upcoming", "script"]
HELD_OUT_KINDS: dict[HeldOutKind, str] = {
    "given": "your val_dataloader",
    "examples": "examples set aside from the training data",
    "batches": "whole batches set aside from the training data",
    "upcoming": "batches not yet trained on",
    "script": "your own evaluation's data",
}


# How a trial starts afresh, from the fastest way to the reference: state put back and batches kept; state put
# back and the loader run anew; or the model file run anew.
Start = Literal["cached", "restored", "reloaded"]


class Group(Record):
    role: Role
    lr_scale: float
    names: tuple[str, ...]
    size: int
    stacked: bool = False  # each tensor is a stack of matrices, such as experts


class Blueprint(Record):
    """One of the user's optimizers as data, from which it can be built again without their code."""

    constructor: str  # "module:Class"
    arguments: dict[str, Any]
    groups: tuple[dict[str, Any], ...] = ()  # parameter names, and the options that differ from the arguments


class CurrentSetup(Record):
    """The user's own `configure_optimizers`."""

    name: str  # the optimizer's class
    lr: float  # the highest rate of any group at any step
    weight_decay: float
    scheduler: str | None
    state_size: float
    function: str  # "module:name", for an export to call
    like: str | None = None  # the catalogue's optimizer that it most resembles
    curve: ScheduleCurve | None = None  # none where no option ever changes, or a metric changes them
    interval: int = 1  # updates between two steps of its scheduler
    blueprint: Blueprint | None = None
    plateau: Blueprint | None = None  # of a scheduler that follows a metric
    monitor: str | None = None  # Lightning's name for that metric

    def changes(self, lr: float, weight_decay: float) -> tuple[dict[str, float], dict[str, float]]:
        """To run it at these peaks: factors for its groups' options, and the decay itself where it has none."""
        pairs = {"lr": (lr, self.lr), "weight_decay": (weight_decay, self.weight_decay)}
        factors = {name: wanted / own for name, (wanted, own) in pairs.items() if own and wanted != own}
        return factors, {"weight_decay": weight_decay} if weight_decay and not self.weight_decay else {}

    @property
    def decays(self) -> bool:
        """Whether the rate ends under a third of its peak."""
        return self.plateau is not None or (self.curve is not None and self.curve.last_share < 1 / 3)


class Loop(Record):
    """How the user's loop trains, and so how probes do."""

    accumulate: int = 1
    clip_grad_norm: float | None = None
    autocast: str | None = None


class Work(Record):
    """Counts from one traced step, for the fixed cost model."""

    model: float  # floating-point operations, with an allowance for each call's overhead
    matrices: float  # operations in one product of each hidden matrix with a square of its shorter side
    rotations: float = 0  # operations in turning every matrix as SOAP does, and in renewing its bases
    weight_bytes: int = 0  # of all weights and buffers, the frozen ones too
    activation_bytes: int = 0  # kept for the backward pass of one batch


class Timing(Record):
    """Measured, so never an input to a race under a step budget."""

    load_seconds: float
    step_seconds: float
    held_out_batch_seconds: float
    memory_bytes: int
    batch_seconds: float = 0  # to load a batch that is not cached
    trial_seconds: float = 0  # that each trial of a script takes beyond its steps: start-up and evaluation
    device_bytes: int | None = None  # all of a GPU's memory
    device_room: int = 1  # the workers for which one GPU has memory free


class Fingerprint(Record):
    code: str
    weights: str
    data: str
    method: int = 1  # raised whenever the same data would be batched or split in another way

    def difference(self, other: "Fingerprint") -> str | None:
        if self.code != other.code:
            return "the model file, or a module beside it, has changed"
        if self.data != other.data and self.method == other.method:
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
    own_groups: dict[str, tuple[dict[str, Any], ...]] = {}  # of those that came with groups of their own
    complex_weights: bool = False
    untrained: tuple[str, ...] = ()  # parameters that the baseline leaves alone, and so every candidate does
    start: Start = "cached"
    carries_state: bool = False  # from one batch to the next, so held-out batches must follow each other
    scoring_mode: tuple[bool, bool] = (True, False)  # in eval mode, and with gradients
    heads: tuple[str, ...] = ()  # the last layers' weights, if the loss sees nothing but their output
    own_score_name: str | None = None  # the first key of a dict from `evaluate`
    redundancy: float = 1  # about how many times one epoch shows the same content
    leaks: bool = False  # what the probes are scored on also occurs in their training data
    collapsed_loss: float | None = None  # on held-out data, with every layer's output made constant
    unrepeatable: str | None = None  # why the same probe may give other figures on this device
    script: Understanding | None = None  # for a script, or a framework's objects

    @property
    def score_name(self) -> str:
        if self.script and self.script.scoring.label:
            return self.script.scoring.label
        return (self.own_score_name or "score") if self.own_score else "held-out loss"

    def candidate(self, optimizer: str) -> Card:
        """The run's registry: the catalogue, the user's set-up and the user's own candidates."""
        if optimizer == YOUR_SETUP.id and self.current:
            facts = {"name": f"your {self.current.name}", "state_size": self.current.state_size}
            return YOUR_SETUP.model_copy(update=facts)
        return next((own for own in self.own_candidates if own.id == optimizer), None) or card(optimizer)
