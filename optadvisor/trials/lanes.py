"""Several trials trained as lanes, by the same update rules as the exported optimizers."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn

from optadvisor import optim
from optadvisor.catalog.cards import card
from optadvisor.optim.lanes import LaneOptimizer
from optadvisor.optim.schedule import rate_factor
from optadvisor.targets.batches import Batch
from optadvisor.targets.devices import is_gpu
from optadvisor.targets.model_file.workload import Workload
from optadvisor.targets.profile import Profile
from optadvisor.trials import recipe
from optadvisor.trials.graphs import BatchGraphs, Graph, repays_replaying
from optadvisor.trials.plain import needs_fresh_statistics
from optadvisor.trials.stacked import StackedModel
from optadvisor.trials.values import Trial

FIRST_LOSS_SCALE, STEPS_AT_ONE_SCALE = 2.0**16, 2_000  # `GradScaler`'s defaults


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


class _Factors:
    """Each lane's share of its peak rate. Filling a tensor does not wait for the device, as making one does."""

    def __init__(self, trials: Sequence[Trial], like: Tensor, as_tensor: bool) -> None:
        self._steps = max(trials[0].steps, 1)
        runs = [
            (schedule, len(list(same))) for schedule, same in groupby(t.settings.schedule for t in trials)
        ]
        self._schedules = [schedule for schedule, _ in runs]
        self._parts: Sequence[Tensor] = ()
        self.now: Any = 1.0
        if as_tensor or len(runs) > 1:
            self.now = like.new_ones(len(trials))
            self._parts = self.now.split([count for _, count in runs])

    def move_to(self, step: int) -> None:
        factors = [rate_factor(step, self._steps, each.warmup, each.shape) for each in self._schedules]
        for part, factor in zip(self._parts, factors, strict=False):
            part.fill_(factor)
        if not self._parts:
            self.now = factors[0]


class _Block:
    """Neighbouring lanes under one optimizer."""

    def __init__(
        self,
        workload: Workload,
        trials: Sequence[Trial],
        profile: Profile,
        stacked: StackedModel,
        lanes: slice,
    ):
        groups, steps = profile.groups, max(trials[0].steps, 1)
        rule = getattr(optim, card(trials[0].settings.optimizer).class_name)
        # Counts kept as tensors cost a CPU more than a replay saves on one lane of a simple rule.
        is_slow = is_gpu(workload.device) or len(trials) > 1 or rule.matrices_only
        may_replay = is_slow and repays_replaying(workload.device, steps)
        self._workload, self._factors = workload, _Factors(trials, stacked.weights, may_replay)
        self._graphs: dict[int, Graph] = {}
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
        arguments = _per_lane([recipe.arguments(trial.settings, steps) for trial in trials], flats[0])
        self.optimizer = LaneOptimizer(rule, param_groups, **arguments, capturable=may_replay)
        self._peaks = [group["lr"] for group in self.optimizer.param_groups]

    def step(self, step: int) -> None:
        self._factors.move_to(step)
        if (phase := self.optimizer.phase()) is None:
            return self._update()
        if phase not in self._graphs:
            self._graphs[phase] = Graph(self._workload, self._update, self.optimizer.replayed)
        return self._graphs[phase]()

    def _update(self) -> None:
        for group, peak in zip(self.optimizer.param_groups, self._peaks, strict=True):
            group["lr"] = peak * self._factors.now
        self.optimizer.step(self._gradients)


class _LossScale:
    """Follows `GradScaler` for as long as the lanes agree: it skips the first steps, until gradients fit float16.

    One lane cannot skip a later step alone, so it has then gone astray, and must be trained again by itself.
    """

    def __init__(self, gradients: Tensor) -> None:
        self.factor = gradients.new_full((), FIRST_LOSS_SCALE)
        self._is_finite = torch.ones_like(gradients[:, 0], dtype=torch.bool)
        self.astray = ~self._is_finite
        self._is_found = False

    def unscale(self, gradients: Tensor) -> None:
        gradients /= self.factor
        self._is_finite.copy_(gradients.isfinite().all(1))

    def skips_step(self) -> bool:
        self._is_found = self._is_found or bool(self._is_finite.any())
        if self._is_found:
            self.astray |= ~self._is_finite
        else:
            self.factor /= 2
        return not self._is_found


def suits_lanes(profile: Profile, trials: Sequence[Trial]) -> bool:
    is_ours = all(profile.candidate(trial.settings.optimizer).origin == "catalogue" for trial in trials)
    is_refreshed = any(needs_fresh_statistics(profile, trial.settings) for trial in trials)
    can_scale = len(trials) > 1 and trials[0].steps <= STEPS_AT_ONE_SCALE
    return is_ours and not is_refreshed and (can_scale or profile.loop.autocast != "float16")


class LaneLearner:
    def __init__(self, workload: Workload, profile: Profile, model: nn.Module, trials: Sequence[Trial]):
        self._workload = workload
        names = [name for group in profile.groups for name in group.names]
        stacked = self._stacked = StackedModel(workload, model, names, len(trials))
        self._scale = _LossScale(stacked.gradients) if workload.loop.autocast == "float16" else None
        self._losses: Tensor | None = None
        may_replay = repays_replaying(workload.device, trials[0].steps)
        self._backward = BatchGraphs(workload, self._find_gradients, may_replay)
        self._blocks: list[_Block] = []
        self._step = start = 0
        for _, alike in groupby(trials, _shared_part):
            block = list(alike)
            self._blocks.append(_Block(workload, block, profile, stacked, slice(start, start + len(block))))
            start += len(block)

    def step(self, batches: list[Batch]) -> Tensor:
        self._backward(batches)
        if not (self._scale and self._scale.skips_step()):
            for block in self._blocks:
                block.step(self._step)
        self._step += 1
        assert self._losses is not None
        return self._losses.clone()

    def _find_gradients(self, batches: list[Batch]) -> None:
        gradients = self._stacked.gradients
        losses = self._stacked.backward(batches, self._scale.factor if self._scale else None)
        self._losses = losses.clone() if self._losses is None else self._losses.copy_(losses)
        if self._scale:
            self._scale.unscale(gradients)
        if (largest := self._workload.loop.clip_grad_norm) is not None:
            gradients *= (largest / (gradients.norm(dim=1, keepdim=True) + 1e-6)).clamp_(max=1)

    def astray(self) -> list[int]:
        """The lanes whose steps were not those of a run of their own."""
        return self._scale.astray.nonzero().flatten().tolist() if self._scale else []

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
