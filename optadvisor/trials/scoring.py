"""Scoring trained lanes on held-out batches."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import nn

from optadvisor.errors import InputError
from optadvisor.targets.batches import Batch, copy_all_to, rows
from optadvisor.targets.faults import blame
from optadvisor.targets.model_file.training_data import some_of
from optadvisor.targets.model_file.workload import Workload
from optadvisor.targets.soundness import loss_of_mean_output
from optadvisor.trials.learner import Learner

FOLDS = 8
CONSTANT_BATCHES = 4


def held_out_batches(workload: Workload, upcoming: Iterator[Batch], count: int) -> list[Batch]:
    is_shuffled = workload.training.kind == "examples"
    return some_of(workload.held_out, count, workload.in_sequence or is_shuffled) or list(
        islice(upcoming, count)
    )


def own_score(workload: Workload, model: nn.Module, batches: list[Batch]) -> tuple[float, dict[str, float]]:
    """The user's score, turned so that lower is better; and if they gave a dict, all of it as it is."""
    assert workload.definition.evaluate
    with blame("evaluate"), workload.scoring(model, (True, workload.scoring_mode[1])):
        given = workload.definition.evaluate(model, copy_all_to(batches, workload.device))
    named = {str(name): _number(value) for name, value in given.items()} if isinstance(given, Mapping) else {}
    value = next(iter(named.values())) if named else _number(given)
    return -value if workload.definition.maximize else value, named


def _number(score: Any) -> float:
    try:
        return float(score.detach() if isinstance(score, torch.Tensor) else score)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"evaluate must return one number or a dict of numbers, not {str(score)[:80]}."
        ) from None


def score_lanes(
    workload: Workload,
    model: nn.Module,
    learner: Learner,
    batches: list[Batch],
    folds: bool,
    on_batch: Callable[[], None],
) -> list[dict[str, Any]]:
    """For each lane, those fields of an `Outcome` that scoring gives."""
    by_batch = []
    with workload.scoring(model):
        for batch in batches:
            by_batch.append(learner.losses(batch))
            on_batch()
    losses = torch.stack(by_batch, 1).cpu().double().numpy()
    sizes = [rows(batch) or 1 for batch in batches]
    scored: list[dict[str, Any]] = []
    for lane, lane_losses in enumerate(losses):
        loss = float(np.average(lane_losses, weights=sizes))
        facts = {"status": "ok", "held_out_loss": loss, "score": loss, "fold_scores": lane_losses.tolist()}
        if not math.isfinite(loss):
            facts = {"status": "diverged"}
        elif workload.definition.evaluate:
            facts = {"held_out_loss": loss} | _by_own_score(
                workload, learner.lane_model(lane), batches, folds
            )
            on_batch()
        scored.append(facts)
    return scored


def _by_own_score(workload: Workload, model: nn.Module, batches: list[Batch], folds: bool) -> dict[str, Any]:
    score, named = own_score(workload, model, batches)
    if not math.isfinite(score):
        return {"status": "diverged", "reason": f"evaluate gave {score}."}
    count = min(FOLDS, len(batches)) if folds else 0
    parts = []
    for fold in range(count):
        some = batches[fold * len(batches) // count : (fold + 1) * len(batches) // count]
        try:
            parts.append(
                own_score(workload, model, some if workload.in_sequence else batches[fold::count])[0]
            )
        except InputError:  # a score such as ROC AUC does not exist on a part that lacks a class
            parts.append(math.nan)
    return {"status": "ok", "score": score, "fold_scores": parts, "other_scores": named}


def gain_over_constant(
    workload: Workload, model: nn.Module, heads: tuple[str, ...], batches: list[Batch]
) -> float | None:
    some = some_of(batches, CONSTANT_BATCHES)

    def loss() -> float:
        with workload.scoring(model):
            return float(np.mean([float(workload.loss(model, workload.on_device(b)).detach()) for b in some]))

    losses = loss_of_mean_output(model, heads, loss)
    return losses and (losses[1] - losses[0]) / max(abs(losses[1]), 1e-30)
