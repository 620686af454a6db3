"""What the training loop needs from whatever it trains."""

from typing import Protocol

import torch

from optadvisor.targets.batches import Batch


class Learner(Protocol):
    """One or more lanes, each a model with its optimizer."""

    def step(self, batches: list[Batch]) -> torch.Tensor:
        """One update from the mean gradient of these batches. Returns each lane's loss."""

    def finish(self) -> None:
        """Put the weights that are to be scored in place."""

    def losses(self, batch: Batch) -> torch.Tensor:
        """Each lane's loss on a batch, without training."""

    def weights(self) -> torch.Tensor:
        """Each lane's trainable weights as one row."""

    def lane_model(self, lane: int) -> torch.nn.Module:
        """An ordinary model that holds one lane's weights, until the next call."""
