"""One optimizer's whole Rosenbrock experiment: tune it for every b, then make the final runs."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from optadvisor import optim
from optadvisor.catalog.cards import card
from optadvisor.evidence.behavior import classify
from optadvisor.evidence.blocks import Floats
from optadvisor.lab.protocols import Protocol, protocol
from optadvisor.lab.rosenbrock_values import Drawing, Measured, Plan, Row
from optadvisor.lab.tpe import BATCH, Search
from optadvisor.lab.valley import Descents
from optadvisor.slot import Slot
from optadvisor.targets.devices import find_device
from optadvisor.trials.loop import threads
from optadvisor.trials.recipe import arguments
from optadvisor.trials.values import Settings

TUNING_SHARE = 0.8  # of the time
PATHS, DRAWN_POINTS = 5, 200


def measure(slot: Slot, plan: Plan, optimizer: str) -> Measured:
    with threads(1), torch.inference_mode(), np.errstate(all="ignore"):
        experiment = _Experiment(plan, protocol(plan.protocol), optimizer)
        # Single precision is enough to compare areas. The final runs follow the loss much closer to zero.
        like = torch.empty(0, dtype=torch.float32, device=find_device(slot.device))
        best = experiment.tune(like, lambda share: slot.report(TUNING_SHARE * share))
        return experiment.finish(best)


class _Experiment:
    def __init__(self, plan: Plan, rules: Protocol, optimizer: str) -> None:
        self._plan, self._protocol, self._optimizer = plan, rules, optimizer
        self._space, self._b = rules.space(optimizer), np.array(plan.b)

    def tune(self, like: torch.Tensor, report: Callable[[float], None]) -> Floats:
        """The best point of the unit cube for each b. The searches are separate, but share their lanes."""
        plan, starts = self._plan, self._protocol.starts(self._plan.starts)
        seeds = (zlib.crc32(f"{plan.seed} {self._optimizer} {b}".encode()) for b in plan.b)
        searches = [Search(self._space.dimensions, seed) for seed in seeds]
        for done in range(0, plan.trials, BATCH):
            count = min(BATCH, plan.trials - done)
            asked = [search.ask(count) for search in searches]
            descents = self._descents(np.vstack(asked), self._b.repeat(count), starts, like, tuning=True)
            # One diverged start spoils a trial. Leaving it out would reward diverging from the hard starts.
            areas = descents.areas(plan.steps).mean(axis=1).reshape(len(searches), count)
            for search, points, values in zip(searches, asked, areas, strict=True):
                search.tell(points, values)
            report((done + count) / plan.trials)
        return np.array([search.best for search in searches])

    def finish(self, best: Floats) -> Measured:
        plan, like = self._plan, torch.empty(0, dtype=torch.float64)
        starts = self._protocol.starts(plan.final_starts, plan.starts * self._protocol.fresh_final_starts)
        losses, paths = self._descents(best, self._b, starts, like).record(plan.steps, PATHS)
        transferred = self._descents(best[[-1] * len(best)], self._b, starts, like).areas(plan.steps)
        rows, drawings = [], []
        for index, b in enumerate(plan.b):
            ceiling = plan.steps * self._protocol.highest_loss(b)
            curves = np.ascontiguousarray(losses[index])
            finished = curves[curves.sum(axis=1) < ceiling]
            means = _means(finished)
            moved = transferred[index][transferred[index] < ceiling]
            # A mean over the few runs that survive a transfer would flatter it.
            comparable = b != plan.b[-1] and means["auc"] and len(moved) >= 0.95 * len(finished)
            finding = classify(curves, noiseless=True)
            rows.append(
                Row(
                    optimizer=self._optimizer,
                    b=b,
                    behavior=finding.behavior,
                    evidence=finding.evidence,
                    diverged=len(curves) - len(finished),
                    transfer_ratio=moved.mean() / means["auc"] if comparable else None,
                    hyperparameters=self._space.at(best[index], tuning=False),
                    **means,
                )
            )
            drawings.append(_drawing(finished, paths[index]))
        return Measured(rows=tuple(rows), drawings=tuple(drawings))

    def _descents(
        self, points: Floats, b: Floats, starts: Floats, like: torch.Tensor, tuning: bool = False
    ) -> Descents:
        run_length = arguments(Settings(optimizer=self._optimizer, hyperparameters={}), self._plan.steps)
        settings = self._space.at(points, tuning) | run_length
        return Descents(
            getattr(optim, card(self._optimizer).class_name), settings, b, starts, self._space.shape, like
        )


def _means(curves: Floats) -> dict[str, Any]:
    if not len(curves):
        return dict.fromkeys(("auc", "best_loss", "final_loss", "late_rises"))
    return {
        "auc": curves.sum(axis=1).mean(),
        "best_loss": curves.min(axis=1).mean(),
        "final_loss": curves[:, -1].mean(),
        "late_rises": (np.diff(curves[:, curves.shape[1] // 2 :]) > 0).mean(),
    }


def _drawing(curves: Floats, paths: Floats) -> Drawing:
    length = curves.shape[1]
    steps = np.unique(np.linspace(0, length - 1, DRAWN_POINTS).astype(int)) if len(curves) else np.arange(0)
    # A path moves most in its first steps.
    places = np.unique(np.geomspace(1, length, 2 * DRAWN_POINTS).round().astype(int)) - 1
    return Drawing(
        steps=steps.tolist(),
        mean_loss=(curves[:, steps].sum(axis=0) / len(curves)).tolist(),
        mean_best_loss=(np.minimum.accumulate(curves, axis=1)[:, steps].sum(axis=0) / len(curves)).tolist(),
        paths=paths[:, places].round(3).tolist(),
    )
