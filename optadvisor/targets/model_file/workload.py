"""The workload owns the model, the data and the loss. An optimizer only updates."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice

import torch
from torch import nn

from optadvisor.errors import InputError
from optadvisor.targets.batches import Batch, copy_to, digest
from optadvisor.targets.faults import blame
from optadvisor.targets.model_file.definition import (
    AUTOCAST_DTYPES,
    code_digest,
    read_definition,
    run_model_file,
)
from optadvisor.targets.model_file.models import adopt_model, copy_model, in_eval_mode
from optadvisor.targets.model_file.split import split_data
from optadvisor.targets.model_file.streams import Streams
from optadvisor.targets.profile import Fingerprint
from optadvisor.targets.randomness import Randomness
from optadvisor.targets.source import Objects, Source

SCORING_SEED = 104_729
BATCHES_FINGERPRINTED = 3


def find_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if (device.index or 0) >= present[device.type]:
        raise InputError(f"There is no device {name} here: torch finds {present[device.type]} of that kind.")
    return device


class Workload:
    def __init__(self, origin: Source | Objects, seed: int, device: torch.device) -> None:
        self.source = origin.source if isinstance(origin, Objects) else origin
        self.seed, self.device = seed, device
        self.randomness = Randomness(device)
        with self.randomness.apart(seed):
            names = origin.names if isinstance(origin, Objects) else run_model_file(origin)
        self.definition = read_definition(names, self.source.name)
        self.loop = self.definition.loop
        self.randomness.adopt(getattr(self.definition.train_dataloader, "__globals__", names).values())
        self.training, self.held_out = split_data(
            self.definition, self.source.batch_size, self.randomness, seed
        )
        self.streams = Streams(self.training, self.randomness)
        self._template: tuple[int, nn.Module] | None = None

    def new_model(self, seed: int) -> nn.Module:
        """The same untouched weights and buffers for every trial with this seed."""
        if self._template is None or self._template[0] != seed:
            self._template = None
            with blame("make_model"), self.randomness.apart(seed):
                model = adopt_model(self.definition.make_model(), self.device)
                if any(nn.parameter.is_lazy(tensor) for tensor in (*model.parameters(), *model.buffers())):
                    with blame("compute_loss"), in_eval_mode(model):
                        self.loss(model, self.first_batch())
            self._template = (seed, model)
        return copy_model(self._template[1])

    @cached_property
    def fingerprint(self) -> Fingerprint:
        model = self.new_model(self.seed)
        first = list(islice(self.streams.batches(1.0, self.seed), BATCHES_FINGERPRINTED))
        return Fingerprint(
            code="" if self.source.in_memory else code_digest(self.source.path),
            weights=digest(list(model.state_dict().values())),
            data=digest([first, self.held_out, self.training.batches_per_epoch]),
        )

    def first_batch(self) -> Batch:
        return self.on_device(next(self.streams.batches(1.0, self.seed)))

    def on_device(self, batch: Batch) -> Batch:
        """Always a copy, since the user's loss may edit its batch."""
        return copy_to(batch, self.device)

    def loss(self, model: nn.Module, batch: Batch) -> torch.Tensor:
        if self.loop.autocast is None:
            return self.definition.compute_loss(model, batch)
        with torch.autocast(self.device.type, AUTOCAST_DTYPES[self.loop.autocast]):
            return self.definition.compute_loss(model, batch)

    @contextmanager
    def scoring(self, model: nn.Module, mode: tuple[bool, bool] | None = None) -> Iterator[None]:
        """Under one fixed seed, so that a stochastic loss draws the same noise for every candidate."""
        as_eval, with_gradients = mode or self.scoring_mode
        with (
            self.randomness.apart(SCORING_SEED),
            in_eval_mode(model, as_eval),
            torch.set_grad_enabled(with_gradients),
        ):
            yield

    @cached_property
    def scoring_mode(self) -> tuple[bool, bool]:
        """Whether to score in eval mode, and with gradients: some losses exist only one way."""
        batch = self.held_out[0] if self.held_out else self.first_batch()
        faults = []
        for mode in ((True, False), (True, True), (False, False), (False, True)):
            model = self.new_model(self.seed)
            try:
                with blame("compute_loss, on a held-out batch,"), self.scoring(model, mode):
                    float(self.loss(model, self.on_device(batch)).detach())
                return mode
            except InputError as fault:
                faults.append(fault)
        raise faults[-1]


_opened: dict[tuple[Source | Objects, int, str], Workload] = {}


def open_workload(origin: Source | Objects, seed: int, device: str) -> Workload:
    """Loaded once in each worker, and kept for its later jobs."""
    key = (origin, seed, device)
    if key not in _opened:
        close_workload()
        place = find_device(device)
        if place.type == "cuda":
            torch.cuda.set_device(place.index or 0)
        _opened[key] = Workload(origin, seed, place)
    return _opened[key]


def close_workload() -> None:
    _opened.clear()
