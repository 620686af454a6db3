"""The reference: one trial trained as the user's own loop would, by a true optimizer and its scheduler."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import Any

import torch
from torch import nn

from optadvisor.targets.batches import Batch
from optadvisor.targets.model_file.current import build_current
from optadvisor.targets.model_file.training_data import some_of
from optadvisor.targets.model_file.workload import Workload
from optadvisor.targets.profile import Profile
from optadvisor.trials.baseline import Squeeze
from optadvisor.trials.candidate import build_candidate
from optadvisor.trials.scoring import own_score
from optadvisor.trials.values import Settings, Trial

PLATEAU_BATCHES = 8
REFRESHING_BATCHES = 50


class _Candidate:
    needs_closure = False

    def __init__(self, profile: Profile, model: nn.Module, trial: Trial) -> None:
        self.optimizer, self._scheduler = build_candidate(trial.settings, profile, model, max(trial.steps, 1))

    def updating(self) -> AbstractContextManager[None]:
        return nullcontext()

    def advance(self, loss: torch.Tensor) -> None:
        self._scheduler.step()


class _Yours:
    """Built for the real run. At full length its own scheduler runs, and in a probe that scheduler's curve."""

    def __init__(self, workload: Workload, profile: Profile, model: nn.Module, trial: Trial) -> None:
        assert profile.current and profile.steps and workload.definition.configure_optimizers
        self._workload, self._model, self._step = workload, model, 0
        self._setup = build_current(workload.definition.configure_optimizers, model, profile.steps)
        self.optimizer, self.needs_closure = self._setup.optimizer, self._setup.needs_closure
        steps = max(trial.steps, 1)
        self._squeeze = Squeeze(
            self.optimizer.param_groups, profile.current, trial.settings, steps, profile.steps
        )
        self._interval = max(1, round(profile.current.interval * steps / profile.steps))
        self._losses: list[torch.Tensor] = []
        getattr(self.optimizer, "train", lambda: None)()

    def updating(self) -> AbstractContextManager[None]:
        return self._squeeze.at(self._step)

    def advance(self, loss: torch.Tensor) -> None:
        self._step += 1
        self._losses += [loss] * self._setup.follows_metric
        if self._step % self._interval or self._setup.scheduler is None:
            return
        if self._setup.follows_metric:
            self._setup.scheduler.step(self._metric())
            self._losses.clear()
        elif not self._squeeze.is_needed:
            self._setup.scheduler.step()

    def _metric(self) -> float:
        workload, wants_more = self._workload, self._setup.scheduler.mode == "max"
        batches = some_of(workload.held_out, PLATEAU_BATCHES, workload.in_sequence)
        losses = self._losses
        if batches and wants_more and workload.definition.maximize:
            return -own_score(workload, self._model, batches)[0]
        if batches and "train" not in str(self._setup.options.get("monitor")):
            with workload.scoring(self._model):
                losses = [
                    workload.loss(self._model, workload.on_device(b)).detach().reshape(1) for b in batches
                ]
        return torch.stack(losses).mean().item() * (-1 if wants_more else 1)


class PlainLearner:
    def __init__(self, workload: Workload, profile: Profile, model: nn.Module, trial: Trial) -> None:
        self._workload, self._model = workload, model
        self._scaler = torch.amp.GradScaler(workload.device.type, enabled=workload.loop.autocast == "float16")
        is_yours = trial.settings.is_baseline
        self._setup = (
            _Yours(workload, profile, model, trial) if is_yours else _Candidate(profile, model, trial)
        )
        self.optimizer: Any = self._setup.optimizer
        self._parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._trained = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]

    def step(self, batches: list[Batch]) -> torch.Tensor:
        losses: list[torch.Tensor] = []

        def closure() -> torch.Tensor:
            losses.append(self._backward(batches))
            return losses[-1]

        self._update(closure)
        self._setup.advance(losses[0])
        return losses[0]

    def _update(self, closure: Callable[[], torch.Tensor]) -> None:
        with self._setup.updating():
            if self._setup.needs_closure:
                self.optimizer.step(closure)
                return
            closure()
            self._scaler.step(self.optimizer)
            self._scaler.update()

    def _backward(self, batches: list[Batch]) -> torch.Tensor:
        for parameter in self._parameters:
            parameter.grad = None
        losses = []
        for batch in batches:
            loss = self._workload.loss(self._model, self._workload.on_device(batch)).reshape(1)
            self._scaler.scale(loss / len(batches) if len(batches) > 1 else loss).backward()
            losses.append(loss.detach())
        if (largest := self._workload.loop.clip_grad_norm) is not None:
            self._scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self._trained, largest)
        return losses[0] if len(losses) == 1 else torch.stack(losses).mean(0)

    def finish(self) -> None:
        getattr(self.optimizer, "eval", lambda: None)()

    def losses(self, batch: Batch) -> torch.Tensor:
        return self._workload.loss(self._model, self._workload.on_device(batch)).detach().reshape(1)

    def weights(self) -> torch.Tensor:
        return torch.cat([parameter.detach().reshape(1, -1) for parameter in self._parameters], 1)

    def lane_model(self, lane: int) -> nn.Module:
        return self._model


def needs_fresh_statistics(profile: Profile, settings: Settings) -> bool:
    return profile.batch_norm and profile.candidate(settings.optimizer).capabilities.averages_weights


def refresh_statistics(learner: PlainLearner, profile: Profile, upcoming: Iterator[Batch]) -> None:
    """After `finish`. BatchNorm has followed the weights that were trained, not the averaged ones."""
    if profile.batch_norm and hasattr(learner.optimizer, "eval"):
        pass_batches(learner.losses, upcoming, profile.scoring_mode[1])


def pass_batches(forward: Callable[[Batch], object], batches: Iterator[Batch], with_gradients: bool) -> None:
    """Enough for BatchNorm's statistics to forget what they held."""
    with torch.set_grad_enabled(with_gradients):
        for batch in islice(batches, REFRESHING_BATCHES):
            forward(batch)
