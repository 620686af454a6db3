"""The workload owns the model, the data and the loss. An optimizer only updates."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import islice

import torch
from torch import nn

from optadvisor.errors import InputError
from optadvisor.targets.batches import Batch, copy_to, digest
from optadvisor.targets.devices import enter_device, find_device, free_memory
from optadvisor.targets.faults import blame
from optadvisor.targets.model_file.definition import (
    AUTOCAST_DTYPES,
    Definition,
    code_digest,
    forget_model_file,
)
from optadvisor.targets.model_file.indexed import generators_of
from optadvisor.targets.model_file.loading import Loading
from optadvisor.targets.model_file.models import adopt_model, ids_of_parts, in_eval_mode
from optadvisor.targets.model_file.split import bounded, split_data, validation_batches
from optadvisor.targets.model_file.streams import Reader, Streams
from optadvisor.targets.profile import Fingerprint, Profile, Start
from optadvisor.targets.randomness import Randomness
from optadvisor.targets.source import Objects, Source

SCORING_SEED = 104_729
BATCHES_FINGERPRINTED = 3


class Workload:
    """`new_model` begins a trial. `start` says how, and only a way that equals the reference may be set."""

    def __init__(self, origin: Source | Objects, seed: int, device: torch.device) -> None:
        self.source = origin.source if isinstance(origin, Objects) else origin
        self.seed, self.device, self._origin = seed, device, origin
        self.loading = first = Loading(origin, seed, device)
        self.loop, self.in_sequence = self.definition.loop, False
        self._held_out: dict[bool, list[Batch]] = {}
        self._model_ids: set[int] = set()
        self.scoring_mode = (True, False)
        try:
            with blame("train_dataloader"):
                hold_out = first.open_validation is None
                self.training, self._loader = split_data(first.open_training, hold_out, self.randomness, seed)
            self._first, self._live_loader = first, self._loader
            if not self.held_out and first.open_validation:
                raise InputError("val_dataloader gave no batches. Return some, or leave the function out.")
            self.loaders_set_state = first.training_state.has_changed()
        finally:
            first.restore()
        if first.open_validation:
            self.training.kind = "given"
        self.start: Start = "restored" if self.loaders_set_state else "cached"
        self.forget_batches()

    @property
    def definition(self) -> Definition:
        return self.loading.definition

    @property
    def randomness(self) -> Randomness:
        return self.loading.randomness

    @property
    def held_out(self) -> list[Batch]:
        """With none, trials are scored on upcoming batches."""
        if self.in_sequence not in self._held_out:
            first = self._first
            name = "val_dataloader" if first.open_validation else "train_dataloader"
            # Under the seed that the training loader was made with, in case both make the same random split.
            with blame(name), first.randomness.extended(generators_of(self._loader)).apart(self.seed):
                if first.open_validation:
                    batches = validation_batches(first.open_validation(), self.in_sequence)
                else:
                    batches = self.training.set_aside(self._loader, first.open_training, self.in_sequence)
                self._held_out[self.in_sequence] = bounded(batches, self.in_sequence)
        return self._held_out[self.in_sequence]

    def new_model(self, seed: int) -> nn.Module:
        """The model as a fresh loading makes it. Any earlier trial is over, and may have had the same object."""
        self._begin()
        free_memory(self.device)
        with blame("make_model"), self.randomness.apart(seed):
            model = adopt_model(self.definition.make_model(), self.device)
            if any(nn.parameter.is_lazy(tensor) for tensor in (*model.parameters(), *model.buffers())):
                with blame("compute_loss"), in_eval_mode(model):
                    self.loss(model, self.first_batch())
        self._model_ids = ids_of_parts(model)
        return model

    def _begin(self) -> None:
        is_restored = self.start != "reloaded" and self.loading.restore(data=self.start != "cached")
        if not is_restored and self.source.in_memory:
            raise InputError(
                "Training changed a large tensor that no optimizer trains, and no copy of it was kept, so trials "
                "cannot start alike. Load it again, and give a model file, or a make_model that builds it anew."
            )
        if not is_restored:
            self.loading = Loading(self._origin, self.seed, self.device)
        if self.start != "cached":
            with blame("train_dataloader"), self.randomness.apart(self.seed):
                self._live_loader = self.loading.open_training()
                if self.loaders_set_state and self.loading.open_validation:
                    self.loading.open_validation()

    def is_disturbed(self) -> bool:
        """Whether this trial has changed anything beside its model, or has a loader that can see the model."""
        is_watched = any(id(module) in self._model_ids for module in self.loading.data_state.modules)
        return is_watched or self.loading.training_state.has_changed(but=self._model_ids)

    def batches(self, fraction: float, seed: int) -> Iterator[Batch]:
        """The present trial's training batches."""
        if self.start == "cached":
            return self.streams.batches(fraction, seed)
        # A loader that is not indexable is made under the trial's seed, unless making it sets state.
        loader = self._live_loader if self._loader is not None or self.loaders_set_state else None
        return self._reader(self.loading, loader, fraction, seed).one_by_one()

    def all_batches(self, seed: int) -> Iterator[Batch]:
        """As the real run reads them, with nothing held out."""
        open_loader = self.loading.open_training
        with blame("train_dataloader"):
            whole, loader = split_data(open_loader, False, self.randomness, self.seed)
        randomness = self.randomness.extended(generators_of(loader))
        return Reader(lambda: whole.endless(loader, open_loader, 1.0, seed), randomness, seed).one_by_one()

    def forget_reloading(self) -> None:
        self.loading = self._first

    def forget_batches(self) -> None:
        self.streams = Streams(partial(self._reader, self._first, self._loader))

    def _reader(self, loading: Loading, loader: object, fraction: float, seed: int) -> Reader:
        open_batches = partial(self.training.endless, loader, loading.open_training, fraction, seed)
        return Reader(open_batches, loading.randomness.extended(generators_of(loader)), seed)

    def steps_per_epoch(self) -> int:
        """Counted, where the loader does not say."""
        with blame("train_dataloader"), self.randomness.apart(self.seed):
            batches = self.training.batches_per_epoch or self.training.count_batches(
                self.loading.open_training
            )
        return math.ceil(batches / self.loop.accumulate)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        model = self.new_model(self.seed)
        first = list(islice(self.batches(1.0, self.seed), BATCHES_FINGERPRINTED))
        return Fingerprint(
            code="" if self.source.in_memory else code_digest(self.source.path),
            weights=digest(list(model.state_dict().values())),
            data=digest([first, self._held_out[False], self.training.batches_per_epoch]),
            method=2,
        )

    def first_batch(self) -> Batch:
        return self.on_device(self._first_batch)

    @cached_property
    def _first_batch(self) -> Batch:
        return next(self.streams.batches(1.0, self.seed))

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

    def find_scoring_mode(self) -> None:
        """Whether to score in eval mode, and with gradients: some losses exist only one way."""
        batch = self.held_out[0] if self.held_out else self.first_batch()
        faults = []
        for self.scoring_mode in ((True, False), (True, True), (False, False), (False, True)):
            model = self.new_model(self.seed)
            try:
                with blame("compute_loss, on a held-out batch,"), self.scoring(model):
                    float(self.loss(model, self.on_device(batch)).detach())
                return
            except InputError as fault:
                faults.append(fault)
        raise faults[-1]

    def follow(self, profile: Profile) -> None:
        """Run trials as the inspection found that they must."""
        self.start, self.in_sequence, self.scoring_mode = (
            profile.start,
            profile.carries_state,
            profile.scoring_mode,
        )
        _ = self.held_out  # read now, and not in the middle of a trial


_opened: dict[tuple[Source | Objects, int, torch.device], Workload] = {}


def open_workload(origin: Source | Objects, seed: int, device: str) -> Workload:
    """Loaded once in each worker, and kept for its later jobs."""
    place = find_device(device)
    key = (origin, seed, place)
    if key not in _opened:
        close_workload()
        enter_device(place)
        _opened[key] = Workload(origin, seed, place)
    return _opened[key]


def close_workload() -> None:
    """Also leaves any objects that were given as they were."""
    while _opened:
        _opened.popitem()[1].loading.restore()
    forget_model_file()
