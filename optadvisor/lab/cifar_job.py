"""Training the `cifar10` probe's model with one optimizer, timing its steps and weighing its state."""

import math
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from optadvisor import optim
from optadvisor.catalog.cards import card
from optadvisor.lab.cifar_values import RATE, Machine, Sizes, Training
from optadvisor.slot import Slot
from optadvisor.targets.batches import Batch, tensors
from optadvisor.targets.model_file.indexed import IndexedData
from optadvisor.targets.model_file.workload import Workload, open_workload
from optadvisor.targets.source import Source
from optadvisor.trials.loop import threads
from optadvisor.trials.plain import pass_batches
from optadvisor.trials.recipe import arguments
from optadvisor.trials.scoring import own_score
from optadvisor.trials.values import Settings

TIMED_STEPS = 100  # timing waits on the device, so the rest of a long run goes untimed


def look(slot: Slot, source: Source, seed: int) -> Machine:
    with threads(1):
        workload = open_workload(source, seed, slot.device)
        training, testing = _loaders(workload)
        model = workload.new_model(seed)
        for _ in range(2):  # the first pass sets the kernels up
            started = _clock(workload.device)
            workload.loss(model, workload.first_batch()).backward()
        return Machine(
            step_seconds=_clock(workload.device) - started,
            device=workload.device.type,
            data=workload.fingerprint.data,
            jpeg_copies=any(any(Path(word).glob("train/*/*.[jJ][pP]*[gG]")) for word in source.arguments),
            train_images=len(training.dataset),
            test_images=len(testing.dataset),
            batch_size=training.batch_size,
        )


def train(slot: Slot, source: Source, seed: int, optimizer: str, sizes: Sizes) -> Training:
    with threads(1):
        workload = open_workload(source, seed, slot.device)
        with workload.randomness.apart(seed + 1):
            return _train(slot, workload, optimizer, sizes)


def _train(slot: Slot, workload: Workload, name: str, sizes: Sizes) -> Training:
    device, known = workload.device, card(name)
    began = _clock(device)
    training, testing = _loaders(workload)
    steps = sizes.epochs * math.ceil(sizes.train_images / training.batch_size)
    model = workload.new_model(workload.seed)
    rate = {} if known.capabilities.finds_own_rate else {"lr": RATE}
    settings = arguments(Settings(optimizer=name, hyperparameters=rate), steps)
    optimizer = getattr(optim, known.class_name)(model.parameters(), **settings)

    losses, whole_steps, updates = [], [], []
    for step, batch in enumerate(_batches(training, sizes.train_images, sizes.epochs, workload.seed)):
        timed = step < TIMED_STEPS
        started = _clock(device, wait=timed)
        optimizer.zero_grad()
        loss = workload.loss(model, workload.on_device(batch))
        loss.backward()
        updating = _clock(device, wait=timed)
        optimizer.step()
        losses.append(loss.detach())
        if timed:
            ended = _clock(device)
            whole_steps.append(ended - started)
            updates.append(ended - updating)
        if timed or step % TIMED_STEPS == 0:
            slot.report((step + 1) / steps)
            if not loss.isfinite():
                break

    accuracy = None
    if losses[-1].isfinite():
        if known.capabilities.averages_weights:
            batches = _batches(training, sizes.train_images, 1, workload.seed)
            pass_batches(lambda batch: workload.loss(model, workload.on_device(batch)), batches, False)
        accuracy = -own_score(workload, model, list(_batches(testing, sizes.test_images, 1, workload.seed)))[
            0
        ]
    return Training(
        losses=torch.stack(losses).tolist(),
        accuracy=accuracy,
        step_ms=1000 * statistics.median(whole_steps),
        optimizer_ms=1000 * statistics.median(updates),
        state_bytes=sum(tensor.nbytes for tensor in tensors(list(optimizer.state.values()))),
        weight_bytes=sum(weight.nbytes for weight in model.parameters()),
        seconds=_clock(device) - began,
    )


def _loaders(workload: Workload) -> tuple[Any, Any]:
    assert workload.definition.val_dataloader
    return workload.definition.train_dataloader(), workload.definition.val_dataloader()


def _batches(loader: Any, images: int, epochs: int, seed: int) -> Iterator[Batch]:
    """Shuffled epochs of one seeded subset, the same for every optimizer."""
    shuffler = np.random.default_rng(seed)
    subset = shuffler.permutation(len(loader.dataset))[:images]
    cuts = list(range(loader.batch_size, images, loader.batch_size))
    if images % loader.batch_size == 1 and cuts:
        cuts[-1] -= 1  # BatchNorm cannot train on one image
    parts = (part.tolist() for _ in range(epochs) for part in np.split(shuffler.permutation(subset), cuts))
    return IndexedData(loader).load(parts)


def _clock(device: torch.device, wait: bool = True) -> float:
    """CPU time on a CPU, where other work on the machine would otherwise count."""
    if device.type == "cpu":
        return time.process_time()
    if wait:
        torch.accelerator.synchronize(device)
    return time.perf_counter()
