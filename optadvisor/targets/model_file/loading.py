"""One loading of a model file, or the objects given in its place, with their state as it then was."""

import torch

from optadvisor.targets.model_file.definition import read_definition, run_model_file
from optadvisor.targets.model_file.split import opener
from optadvisor.targets.randomness import Randomness
from optadvisor.targets.source import Objects, Source
from optadvisor.targets.state import Snapshot


class Loading:
    def __init__(self, origin: Source | Objects, seed: int, device: torch.device) -> None:
        source = origin.source if isinstance(origin, Objects) else origin
        self.randomness = Randomness(device)
        with self.randomness.apart(seed):
            names = origin.names if isinstance(origin, Objects) else run_model_file(origin)
        known = self.definition = read_definition(names, source.name)
        self.open_training = opener(known.train_dataloader, "train_dataloader", source.batch_size)
        self.open_validation = known.val_dataloader and opener(
            known.val_dataloader, "val_dataloader", source.batch_size
        )
        # What steps can change, and may not under a fast path; then what the loaders and the rest can.
        self.training_state = Snapshot([known.make_model, known.compute_loss])
        self.data_state = Snapshot([known.train_dataloader, known.val_dataloader], self.training_state)
        others = [known.evaluate, known.configure_optimizers, known.param_groups]
        self._other_state = Snapshot(others, self.training_state, self.data_state)
        for state in (self.training_state, self.data_state, self._other_state):
            self.randomness.adopt(state.generators)

    def restore(self, data: bool = True) -> bool:
        """Whether all of it could be put back."""
        return (
            self._other_state.restore()
            & (not data or self.data_state.restore())
            & self.training_state.restore()
        )
