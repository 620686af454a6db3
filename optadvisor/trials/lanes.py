"""Several trials trained as lanes, by the same update rules as the exported optimizers."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from torch import Tensor, nn

from optadvisor import optim
from optadvisor.catalog.cards import card
from optadvisor.optim.lanes import LaneOptimizer
from optadvisor.optim.schedule import rate_factor
from optadvisor.targets.batches import Batch
from optadvisor.targets.model_file.workload import Workload
from optadvisor.targets.profile import Profile
from optadvisor.trials import recipe
from optadvisor.trials.graphs import Backward
from optadvisor.trials.stacked import StackedModel
from optadvisor.trials.values import Trial


def _shared_part(trial: Trial) -> object:
    """What lanes must agree on to share one optimizer: everything but real numbers and the schedule."""
    settings = trial.settings
    others = {
        name: type(value) if isinstance(value, float | tuple) else value
        for name, value in recipe.fixed_arguments(settings).items()
    }
    return settings.optimizer, others


def _per_lane(values: Sequence[Any], like: Tensor) -> Any:
    if all(value == values[0] for value in values):
        return values[0]
    if isinstance(values[0], dict):
        return {name: _per_lane([value[name] for value in values], like) for name in values[0]}
    if isinstance(values[0], tuple):
        return tuple(_per_lane(elements, like) for elements in zip(*values, strict=True))
    return like.new_tensor(values)


class _Block:
    """Neighbouring lanes under one optimizer."""

    def __init__(self, trials: Sequence[Trial], profile: Profile, stacked: StackedModel, lanes: slice):
        groups = profile.groups
        self._steps, self._schedules = max(trials[0].steps, 1), [trial.settings.schedule for trial in trials]
        rule = getattr(optim, card(trials[0].settings.optimizer).class_name)
        flats = stacked.weights[lanes], stacked.gradients[lanes]
        views = [
            dict(zip((n for g in groups for n in g.names), stacked.views(flat), strict=True))
            for flat in flats
        ]
        by_trial = [recipe.group_options(trial.settings, profile) for trial in trials]
        param_groups, self._gradients, start = [], [], 0
        for group, alternatives in zip(groups, zip(*by_trial, strict=True), strict=True):
            options = _per_lane(alternatives, flats[0])
            if rule.is_elementwise(options):
                weights, gradients = ([flat[:, start : start + group.size]] for flat in flats)
            else:
                weights, gradients = ([named[name] for name in group.names] for named in views)
            param_groups.append({**options, "params": weights})
            self._gradients += gradients
            start += group.size
        arguments = _per_lane([recipe.arguments(trial.settings, self._steps) for trial in trials], flats[0])
        self.optimizer = LaneOptimizer(rule, param_groups, **arguments)
        self._peaks = [group["lr"] for group in self.optimizer.param_groups]

    def step(self, step: int) -> None:
        factors = [rate_factor(step, self._steps, each.warmup, each.shape) for each in self._schedules]
        factor = _per_lane(factors, self._gradients[0])
        for group, peak in zip(self.optimizer.param_groups, self._peaks, strict=True):
            group["lr"] = peak * factor
        self.optimizer.step(self._gradients)


class LaneLearner:
    def __init__(self, workload: Workload, profile: Profile, model: nn.Module, trials: Sequence[Trial]):
        self._workload = workload
        names = [name for group in profile.groups for name in group.names]
        self._stacked = StackedModel(workload, model, names, len(trials))
        self._backward = Backward(workload, self._stacked)
        self._blocks: list[_Block] = []
        self._step = start = 0
        for _, alike in groupby(trials, _shared_part):
            block = list(alike)
            self._blocks.append(_Block(block, profile, self._stacked, slice(start, start + len(block))))
            start += len(block)

    def step(self, batches: list[Batch]) -> Tensor:
        losses = self._backward(batches)
        if (largest := self._workload.loop.clip_grad_norm) is not None:
            gradients = self._stacked.gradients
            gradients *= (largest / (gradients.norm(dim=1, keepdim=True) + 1e-6)).clamp_(max=1)
        for block in self._blocks:
            block.step(self._step)
        self._step += 1
        return losses

    def finish(self) -> None:
        if not self._stacked.is_intact():
            raise RuntimeError("The model replaced its own weights.")
        for block in self._blocks:
            block.optimizer.eval()

    def losses(self, batch: Batch) -> Tensor:
        return self._stacked.losses(self._workload.on_device(batch)).detach()

    def weights(self) -> Tensor:
        return self._stacked.weights

    def lane_model(self, lane: int) -> nn.Module:
        return self._stacked.lane_model(lane)
