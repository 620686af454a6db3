"""Scoring trained lanes on held-out batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import nn

from optadvisor.errors import InputError
from optadvisor.targets.batches import Batch, rows
from optadvisor.targets.faults import blame
from optadvisor.targets.model_file.workload import Workload
from optadvisor.trials.learner import Learner

FOLDS = 8


@dataclass(frozen=True)
class Scores:
    held_out_loss: float
    score: float
    fold_scores: tuple[float, ...]


def held_out_batches(workload: Workload, upcoming: Iterator[Batch], count: int) -> list[Batch]:
    return workload.held_out[:count] or list(islice(upcoming, count))


def own_score(workload: Workload, model: nn.Module, batches: list[Batch]) -> float:
    """The user's score, turned so that lower is better."""
    assert workload.definition.evaluate
    with blame("evaluate"), workload.scoring(model, (True, workload.scoring_mode[1])):
        score = workload.definition.evaluate(model, [workload.on_device(batch) for batch in batches])
    try:
        value = float(score.detach() if isinstance(score, torch.Tensor) else score)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"evaluate must return one number, not {str(score)[:80]}.") from None
    return -value if workload.definition.maximize else value


def score_lanes(
    workload: Workload,
    model: nn.Module,
    learner: Learner,
    batches: list[Batch],
    folds: bool,
    on_batch: Callable[[], None],
) -> list[Scores]:
    by_batch = []
    with workload.scoring(model):
        for batch in batches:
            by_batch.append(learner.losses(batch))
            on_batch()
    losses = torch.stack(by_batch, 1).cpu().double().numpy()
    sizes = [rows(batch) or 1 for batch in batches]
    scores = []
    for lane, lane_losses in enumerate(losses):
        loss = float(np.average(lane_losses, weights=sizes))
        if workload.definition.evaluate is None or not np.isfinite(loss):
            scores.append(Scores(loss, loss, tuple(lane_losses.tolist())))
            continue
        trained = learner.lane_model(lane)
        count = min(FOLDS, len(batches)) if folds else 0
        parts = _fold_scores(workload, trained, [batches[fold::count] for fold in range(count)])
        scores.append(Scores(loss, own_score(workload, trained, batches), parts))
        on_batch()
    return scores


def _fold_scores(workload: Workload, model: nn.Module, folds: list[list[Batch]]) -> tuple[float, ...]:
    scores = []
    for fold in folds:
        try:
            scores.append(own_score(workload, model, fold))
        except InputError:  # a score such as ROC AUC does not exist on a part that lacks a class
            scores.append(float("nan"))
    return tuple(scores)
