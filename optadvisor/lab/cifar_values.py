"""What the CIFAR-10 experiment is asked, and what it finds."""

from optadvisor.evidence.behavior import Behavior
from optadvisor.record import Record

RATE = 1e-3  # the authors' code gives it to every optimizer


class Sizes(Record):
    epochs: int
    train_images: int
    test_images: int

    def describe(self) -> str:
        epochs = "1 epoch" if self.epochs == 1 else f"{self.epochs:,} epochs"
        return f"{epochs} on {self.train_images:,} images, tested on {self.test_images:,}"


FULL = Sizes(epochs=100, train_images=50_000, test_images=10_000)
REDUCED = Sizes(epochs=4, train_images=2_560, test_images=1_000)


class Machine(Record):
    """What a worker finds once it has loaded the data."""

    device: str
    data: str  # a fingerprint
    jpeg_copies: bool
    train_images: int
    test_images: int
    batch_size: int
    step_seconds: float


class Training(Record):
    losses: tuple[float, ...]  # of each step
    accuracy: float | None  # None if it diverged
    step_ms: float
    optimizer_ms: float
    state_bytes: int
    weight_bytes: int
    seconds: float


class Row(Record):
    optimizer: str
    accuracy: float | None
    auc: float | None  # the sum of the training losses of all steps
    mean_loss: float | None  # what the authors' code calls AUC
    behavior: Behavior
    evidence: str
    step_ms: float  # forward, backward and update
    optimizer_ms: float  # the update alone
    state_mb: float
    state_size: float  # as a multiple of the weights


class Results(Record):
    command: str
    versions: dict[str, str]
    seed: int
    reduced: bool
    sizes: Sizes
    steps: int
    batch_size: int
    device: str
    seconds: float  # of all trainings together; on a CPU, these and the step times are CPU time
    notes: tuple[str, ...]
    results: tuple[Row, ...]
