"""Load a workload, take a step, validate, and say what was understood."""

import math
import platform
import time
import warnings
from collections.abc import Iterator
from importlib.metadata import version
from itertools import islice

import psutil
import torch
from torch import nn

from optadvisor.errors import InputError
from optadvisor.slot import Slot
from optadvisor.targets.batches import digest, rows
from optadvisor.targets.faults import blame
from optadvisor.targets.model_file.current import describe_current
from optadvisor.targets.model_file.definition import stated_scales
from optadvisor.targets.model_file.split import MOST_HELD_OUT_BATCHES
from optadvisor.targets.model_file.workload import Workload, open_workload
from optadvisor.targets.profile import Fingerprint, Profile, Timing
from optadvisor.targets.source import Objects, Source, check_length
from optadvisor.targets.structure import count_work, parameter_groups
from optadvisor.targets.trace import Trace
from optadvisor.trials.eligibility import most_lanes, thread_count
from optadvisor.trials.loop import threads
from optadvisor.trials.scoring import own_score

TIMING_SECONDS = 0.1
SLOWEST_RETIMED = 30  # seconds; a first step may also page in the weights, so it is no fair sample


def fingerprint(slot: Slot, origin: Source | Objects, seed: int) -> Fingerprint:
    with threads(1):
        return open_workload(origin, seed, slot.device).fingerprint


def inspect_workload(slot: Slot, origin: Source | Objects, seed: int) -> Profile:
    started = time.perf_counter()
    prints = fingerprint(slot, origin, seed)
    load_seconds = time.perf_counter() - started
    workload = open_workload(origin, seed, slot.device)
    slot.report(None)
    with threads(1), workload.randomness.apart(seed):
        return _profile(workload, prints, load_seconds)


def _profile(workload: Workload, prints: Fingerprint, load_seconds: float) -> Profile:
    definition, model = workload.definition, workload.new_model(workload.seed)
    trace, first_seconds = _first_step(workload, model)
    scales = dict.fromkeys(map(id, model.parameters()), 1.0) | stated_scales(definition, model)
    groups = parameter_groups(model, trace, scales)
    parameters = sum(group.size for group in groups)
    work = count_work(model, groups, trace, workload.loop.accumulate)
    thread_total = thread_count(workload, parameters, work)
    gradients = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
    sparse = any(gradient.is_sparse for gradient in gradients)
    if sparse and workload.loop.clip_grad_norm:
        raise InputError("CLIP_GRAD_NORM cannot be used with sparse gradients, which torch cannot clip.")
    notes = tuple(_notes(model))
    with threads(thread_total):
        step_seconds = _time_step(workload, model, first_seconds / thread_total)
        held_out_seconds = _validate(workload, model)
    current = (
        describe_current(definition.configure_optimizers, model) if definition.configure_optimizers else None
    )
    first = [digest(batch) for batch in islice(workload.streams.batches(1.0, workload.seed), 2)]
    steps_per_epoch = _steps_per_epoch(workload)
    full_batch = first[0] == first[1] or steps_per_epoch == 1
    return Profile(
        steps=_steps(workload, steps_per_epoch),
        steps_per_epoch=steps_per_epoch,
        batch_size=rows(workload.first_batch()),
        parameters=parameters,
        groups=groups,
        held_out=workload.training.kind,
        held_out_batches=len(workload.held_out) or MOST_HELD_OUT_BATCHES,
        smallest_fraction=workload.training.smallest_fraction if workload.held_out else 1.0,
        own_score=definition.evaluate is not None,
        maximize=definition.maximize,
        sparse_gradients=sparse,
        batch_norm=any(
            isinstance(m, nn.modules.batchnorm._BatchNorm) and m.training for m in model.modules()
        ),
        full_batch=full_batch,
        noiseless=full_batch and _is_repeatable(workload),
        loop=workload.loop,
        current=current,
        device=workload.device.type,
        lanes=most_lanes(workload, groups, trace, work),
        threads=thread_total,
        work=work,
        timing=Timing(
            load_seconds=load_seconds,
            step_seconds=step_seconds,
            held_out_batch_seconds=held_out_seconds,
            batch_seconds=workload.streams.seconds_a_batch,
            memory_bytes=psutil.Process().memory_info().rss,
        ),
        fingerprint=prints,
        versions={
            "optadvisor": version("optadvisor"),
            "torch": str(torch.__version__),
            "python": platform.python_version(),
        },
        notes=notes,
    )


def _first_step(workload: Workload, model: nn.Module) -> tuple[Trace, float]:
    batch, trace = workload.first_batch(), Trace(model)
    started = time.perf_counter()
    try:
        with warnings.catch_warnings(), blame("compute_loss"), trace:
            warnings.filterwarnings("error", "Using a target size")
            loss = workload.loss(model, batch)
    except InputError as error:
        if isinstance(error.__cause__, UserWarning):
            raise InputError(f"{error} As it is, the model would learn only the mean.") from error
        raise
    if not isinstance(loss, torch.Tensor):
        remedy = (
            "a number has no gradient, so drop `.item()`"
            if isinstance(loss, float)
            else "return the loss alone"
        )
        raise InputError(f"compute_loss must return a scalar tensor, not {type(loss).__name__}: {remedy}.")
    if loss.numel() != 1:
        raise InputError(f"compute_loss must return a scalar, not shape {tuple(loss.shape)}. Take its mean.")
    if not loss.requires_grad:
        raise InputError(
            "The loss from compute_loss has no gradient: it is detached from the model. "
            "Look for `.detach()`, `torch.no_grad()`, `argmax` or a new `torch.tensor(...)`."
        )
    if not loss.isfinite():
        raise InputError(
            f"compute_loss is not finite at the start: it gave {loss.item()} before any training. "
            "Look for missing values in the data, or a log or a division at zero."
        )
    with blame("The backward pass of compute_loss"):
        loss.backward()
    if all(parameter.grad is None for parameter in model.parameters()):
        raise InputError(
            "The loss from compute_loss has no gradient for the model that it was given. "
            "Use its `model` argument, not a global model."
        )
    return trace, time.perf_counter() - started


def _is_repeatable(workload: Workload) -> bool:
    model = workload.new_model(workload.seed)
    with blame("compute_loss"):
        first, second = (workload.loss(model, workload.first_batch()).item() for _ in range(2))
    return first == second


def _notes(model: nn.Module) -> Iterator[str]:
    named = list(model.named_parameters())
    if frozen := sum(parameter.numel() for _, parameter in named if not parameter.requires_grad):
        yield f"{frozen:,} parameters are frozen."
    if unused := [name for name, parameter in named if parameter.requires_grad and parameter.grad is None]:
        yield f"{len(unused)} tensors got no gradient in the first step, such as {unused[0]}."
    if resting := [name for name, module in model.named_modules() if not module.training]:
        yield f"{len(resting)} submodules are in eval mode and are kept so, such as {resting[0]}."


def _time_step(workload: Workload, model: nn.Module, first_seconds: float) -> float:
    if first_seconds > SLOWEST_RETIMED:
        return first_seconds * workload.loop.accumulate
    started, times = time.perf_counter(), []
    for batch in islice(workload.streams.batches(1.0, workload.seed), 20):
        before = time.perf_counter()
        with blame("compute_loss"):
            loss = workload.loss(model, workload.on_device(batch))
            loss.backward()
            loss.item()
        times.append(time.perf_counter() - before)
        if time.perf_counter() - started > TIMING_SECONDS:
            break
    return sorted(times)[(len(times) - 1) // 2] * workload.loop.accumulate


def _validate(workload: Workload, model: nn.Module) -> float:
    """Seconds to score one held-out batch."""
    # The user's score may need more than a batch to be defined at all.
    batches = workload.held_out[: 4 if workload.definition.evaluate else 1] or [workload.first_batch()]
    mode = workload.scoring_mode
    started = time.perf_counter()
    with blame("compute_loss, on a held-out batch,"), workload.scoring(model, mode):
        loss = float(workload.loss(model, workload.on_device(batches[0])).detach())
    if not math.isfinite(loss):
        raise InputError(
            f"compute_loss is not finite on a held-out batch: it gave {loss} before any training."
        )
    loss_ended = time.perf_counter()
    if workload.definition.evaluate:
        own_score(workload, model, batches)
    return loss_ended - started + (time.perf_counter() - loss_ended) / len(batches)


def _steps_per_epoch(workload: Workload) -> int | None:
    batches = workload.training.batches_per_epoch
    if batches is None and workload.source.epochs is not None:
        batches = workload.training.count_batches()
    return batches and math.ceil(batches / workload.loop.accumulate)


def _steps(workload: Workload, steps_per_epoch: int | None) -> int | None:
    source = workload.source
    if source.epochs is None or steps_per_epoch is None:
        return source.steps or workload.definition.steps
    steps = max(1, round(source.epochs * steps_per_epoch))
    check_length(steps, None, source.batch_size)
    return steps
