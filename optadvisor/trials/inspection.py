"""Load a workload, take a step, validate, and say what was understood."""

import math
import platform
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from itertools import islice
from typing import NamedTuple

import psutil
import torch
from torch import nn

from optadvisor.errors import InputError
from optadvisor.slot import Slot
from optadvisor.targets.batches import Batch, rows
from optadvisor.targets.devices import find_device, repeatably, room_for, total_bytes, unrepeatable
from optadvisor.targets.faults import blame, unrepeatable_operation
from optadvisor.targets.model_file.current import describe_current
from optadvisor.targets.model_file.definition import stated_scales
from optadvisor.targets.model_file.training_data import MOST_HELD_OUT_BATCHES, some_of
from optadvisor.targets.model_file.workload import Workload, close_workload, open_workload
from optadvisor.targets.pretrained import notice_pretraining
from optadvisor.targets.profile import CurrentSetup, Fingerprint, Profile, Timing
from optadvisor.targets.soundness import collapsed_loss
from optadvisor.targets.source import Objects, Source, check_length
from optadvisor.targets.structure import count_work, parameter_groups, untrained_names
from optadvisor.targets.trace import Trace
from optadvisor.trials.eligibility import most_lanes, thread_count
from optadvisor.trials.first_step import FirstStep, first_step
from optadvisor.trials.loop import threads
from optadvisor.trials.own import describe_candidates
from optadvisor.trials.reference import ShortRun, choose_start, short_run
from optadvisor.trials.scoring import own_score

UNSTATED_STEPS = 2_000  # only for `check` to build the set-up with, where the length is not given yet
STATE_BYTES = 32  # for each parameter: SOAP's state, which is the largest, and a step's temporaries
TIMING_SECONDS = 0.1
SLOWEST_RETIMED = 30  # seconds; a first step may also page in the weights, so it is no fair sample


def inspect_workload(slot: Slot, origin: Source | Objects, seed: int) -> Profile:
    try:
        is_mps = find_device(slot.device).type == "mps"
        return _inspect(slot, origin, seed, "torch does not promise that MPS repeats" if is_mps else None)
    except InputError as error:
        if operation := unrepeatable_operation(error):
            close_workload()
            return _inspect(slot, origin, seed, f"torch has no deterministic form of {operation}")
        if slot.device != "auto" or find_device(slot.device).type != "mps":
            raise
        # Much that is written for CUDA or a CPU does not run on MPS, which nobody asked for.
        profile = _inspect(replace(slot, device="cpu"), origin, seed, None)
        return profile.model_copy(
            update={"notes": (*profile.notes, f"Probes run on the CPU. On MPS: {error}")}
        )


def _inspect(slot: Slot, origin: Source | Objects, seed: int, obstacle: str | None) -> Profile:
    """`obstacle` is whatever is known to keep probes from repeating."""
    started = time.perf_counter()
    with threads(1):
        workload = open_workload(origin, seed, slot.device)
        with repeatably(workload.device, strictly=not obstacle):
            prints = workload.fingerprint
            load_seconds = time.perf_counter() - started
            slot.report(None)
            reference = _reference(workload)
            workload.start = choose_start(workload, reference)
            workload.find_scoring_mode()
            slot.report(None)
            with workload.randomness.apart(seed):
                profile = _profile(workload, reference, prints, load_seconds)
    return profile.model_copy(update=unrepeatable(obstacle, profile.notes)) if obstacle else profile


def _reference(workload: Workload) -> ShortRun:
    """The first trial after loading, so that nothing can have carried over into it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return short_run(workload, "restored")
    except InputError:
        first_step(workload, workload.new_model(workload.seed))  # which may name the cause better
        raise


def _profile(workload: Workload, reference: ShortRun, prints: Fingerprint, load_seconds: float) -> Profile:
    profile, trace = _on_one_model(workload, reference, prints, load_seconds)
    is_plain = workload.start == "cached" and not reference.changes_model and not profile.complex_weights
    # These build models of their own, so that one has been let go first.
    noiseless = profile.full_batch and _is_repeatable(workload)
    lanes = most_lanes(workload, profile.groups, trace, profile.work) if is_plain else 0
    timing = profile.timing.model_copy(
        update={
            "memory_bytes": psutil.Process().memory_info().rss,
            "device_room": room_for(workload.device, STATE_BYTES * profile.parameters),
        }
    )
    return profile.model_copy(update={"noiseless": noiseless, "lanes": lanes, "timing": timing})


def _on_one_model(
    workload: Workload, reference: ShortRun, prints: Fingerprint, load_seconds: float
) -> tuple[Profile, Trace]:
    definition, training = workload.definition, workload.training
    steps_per_epoch = _steps_per_epoch(workload)
    steps = _steps(workload, steps_per_epoch)
    full_batch = reference.batches[0] == reference.batches[1] or steps_per_epoch == 1
    model = workload.new_model(workload.seed)
    pretraining = notice_pretraining(model.named_parameters())
    step = first_step(workload, model)
    sparse = any(weight.grad is not None and weight.grad.is_sparse for weight in model.parameters())
    if sparse and workload.loop.clip_grad_norm:
        raise InputError("CLIP_GRAD_NORM cannot be used with sparse gradients, which torch cannot clip.")
    notes = list(_notes(workload, model, step))
    trainable = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    all_groups = parameter_groups(model, step.trace)
    thread_total = thread_count(
        workload, trainable, count_work(model, all_groups, step.trace, workload.loop.accumulate)
    )
    with threads(thread_total):
        step_seconds = _time_step(workload, model, step.seconds / thread_total)
        held_out_batch_seconds, other_scores = _validate(workload, model)
        loss = _about_loss(workload, model, step, reference)
    own_candidates, own_groups = describe_candidates(definition, model)
    current, scales = _baseline(workload, model, steps)
    groups = parameter_groups(model, step.trace, scales)
    if untrained := untrained_names(model, groups):
        notes.append(
            f"Your set-up leaves {len(untrained)} tensors untrained, such as {untrained[0]}, and so do all."
        )
        for name in untrained:
            model.get_parameter(name).requires_grad_(False)
        pretraining = notice_pretraining(model.named_parameters())
    step.trace.forget_tensors()
    seen = 1 - (1 - training.recurrence) ** ((steps or 1) * workload.loop.accumulate)
    profile = Profile(
        steps=steps,
        steps_per_epoch=steps_per_epoch,
        batch_size=training.batch_size or rows(workload.first_batch()),
        parameters=sum(group.size for group in groups),
        groups=groups,
        untrained=untrained,
        held_out=training.kind,
        held_out_batches=len(workload.held_out) or MOST_HELD_OUT_BATCHES,
        smallest_fraction=training.smallest_fraction if workload.held_out else 1.0,
        redundancy=training.redundancy,
        leaks=seen > 0.5 and not full_batch,
        own_score=definition.evaluate is not None,
        own_score_name=next(iter(other_scores), None),
        maximize=definition.maximize,
        full_batch=full_batch,
        sparse_gradients=sparse,
        complex_weights=any(weight.is_complex() and weight.requires_grad for weight in model.parameters()),
        batch_norm=any(
            isinstance(m, nn.modules.batchnorm._BatchNorm) and m.training for m in model.modules()
        ),
        pretrained=pretraining.share,
        adapters=pretraining.adapters,
        carries_state=loss.carries_state,
        collapsed_loss=loss.collapsed,
        heads=loss.heads,
        current=current,
        own_candidates=own_candidates,
        own_groups=own_groups,
        loop=workload.loop,
        device=workload.device.type,
        lanes=0,
        threads=thread_total,
        start=workload.start,
        scoring_mode=workload.scoring_mode,
        work=count_work(model, groups, step.trace, workload.loop.accumulate),
        timing=Timing(
            load_seconds=load_seconds,
            step_seconds=step_seconds,
            held_out_batch_seconds=held_out_batch_seconds,
            batch_seconds=workload.streams.seconds_a_batch,
            memory_bytes=0,
            device_bytes=total_bytes(workload.device),
        ),
        fingerprint=prints,
        versions={
            "optadvisor": version("optadvisor"),
            "torch": str(torch.__version__),
            "python": platform.python_version(),
        },
        notes=tuple(notes),
    )
    return profile, step.trace


def _baseline(
    workload: Workload, model: nn.Module, steps: int | None
) -> tuple[CurrentSetup | None, dict[int, float]]:
    """And by `id`, the parameters that candidates train, with their rates' scales."""
    definition, current = workload.definition, None
    scales = dict.fromkeys(map(id, model.parameters()), 1.0)

    def loss() -> torch.Tensor:
        model.zero_grad()
        (value := workload.loss(model, workload.first_batch())).backward()
        return value

    if definition.configure_optimizers:
        length = steps or UNSTATED_STEPS
        current, scales = describe_current(
            definition.configure_optimizers, model, length, workload.steps_per_epoch, loss
        )
    if definition.param_groups:
        scales = dict.fromkeys(scales, 1.0) | stated_scales(definition, model)
    return current, scales


class _Loss(NamedTuple):
    carries_state: bool
    collapsed: float | None
    heads: tuple[str, ...]


def _about_loss(workload: Workload, model: nn.Module, step: FirstStep, reference: ShortRun) -> _Loss:
    batches = workload.held_out[:2] or [workload.first_batch()]

    def loss(batch: Batch = batches[0]) -> float:
        with blame("compute_loss, on a held-out batch,"), workload.scoring(model):
            return float(workload.loss(model, workload.on_device(batch)).detach())

    before, _, after = loss(), loss(batches[-1]), loss()
    # A teacher beside the model collapses with it if it follows the model's weights.
    beside = [
        module
        for module in workload.loading.training_state.modules
        if workload.loading.training_state.has_moved(module)
    ]
    models = nn.ModuleList([model, *beside])
    moving = {
        id(weight)
        for name, weight in model.named_parameters()
        if weight.requires_grad or name in reference.moved
    }
    collapsed = collapsed_loss(models, moving | set(map(id, models[1:].parameters())), loss)
    # Then a constant does well by the loss, whatever the user's own score finds that a probe has learned.
    is_collapsible = collapsed is not None and collapsed < before - abs(before) / 2
    heads = () if is_collapsible and workload.definition.evaluate else step.heads
    return _Loss(not math.isclose(before, after, rel_tol=1e-5), collapsed, heads)


def _is_repeatable(workload: Workload) -> bool:
    model = workload.new_model(workload.seed)
    with blame("compute_loss"):
        first, second = (workload.loss(model, workload.first_batch()).item() for _ in range(2))
    return first == second


def _notes(workload: Workload, model: nn.Module, step: FirstStep) -> Iterator[str]:
    named = list(model.named_parameters())
    if frozen := sum(parameter.numel() for _, parameter in named if not parameter.requires_grad):
        yield f"{frozen:,} parameters are frozen."
    if unused := [name for name, parameter in named if parameter.requires_grad and parameter.grad is None]:
        yield f"{len(unused)} tensors got no gradient in the first step, such as {unused[0]}."
    if resting := [name for name, module in model.named_modules() if not module.training]:
        yield f"{len(resting)} submodules are in eval mode and are kept so, such as {resting[0]}."
    if step.outside:
        yield f"The loss uses {step.outside:,} parameters outside the model. No optimizer trains them."
    if not workload.scoring_mode[0]:
        yield "The loss cannot be computed in eval mode, so probes are scored in training mode."
    if workload.start != "cached":
        yield "Training changes state beside the model, so each probe starts it afresh and loads its own batches."


def _time_step(workload: Workload, model: nn.Module, first_seconds: float) -> float:
    if first_seconds > SLOWEST_RETIMED:
        return first_seconds * workload.loop.accumulate
    started, times = time.perf_counter(), []
    for batch in islice(workload.batches(1.0, workload.seed), 20):
        model.zero_grad()
        before = time.perf_counter()
        with blame("compute_loss"):
            loss = workload.loss(model, workload.on_device(batch))
            loss.backward()
            loss.item()
        times.append(time.perf_counter() - before)
        if time.perf_counter() - started > TIMING_SECONDS:
            break
    return sorted(times)[(len(times) - 1) // 2] * workload.loop.accumulate


def _validate(workload: Workload, model: nn.Module) -> tuple[float, dict[str, float]]:
    """Seconds to score one held-out batch, and any dict that `evaluate` gives."""
    # The user's score may need more than a batch to be defined at all.
    batches = some_of(workload.held_out, 4 if workload.definition.evaluate else 1) or [workload.first_batch()]
    started = time.perf_counter()
    with blame("compute_loss, on a held-out batch,"), workload.scoring(model):
        loss = float(workload.loss(model, workload.on_device(batches[0])).detach())
    if not math.isfinite(loss):
        raise InputError(
            f"compute_loss is not finite on a held-out batch: it gave {loss} before any training."
        )
    loss_ended = time.perf_counter()
    named = own_score(workload, model, batches)[1] if workload.definition.evaluate else {}
    return loss_ended - started + (time.perf_counter() - loss_ended) / len(batches), named


def _steps_per_epoch(workload: Workload) -> int | None:
    is_wanted = workload.training.batches_per_epoch or workload.source.epochs is not None
    return workload.steps_per_epoch() if is_wanted else None


def _steps(workload: Workload, steps_per_epoch: int | None) -> int | None:
    source = workload.source
    if source.epochs is None or steps_per_epoch is None:
        return source.steps or workload.definition.steps
    steps = max(1, round(source.epochs * steps_per_epoch))
    check_length(steps, None, source.batch_size)
    return steps
