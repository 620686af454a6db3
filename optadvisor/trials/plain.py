"""One trial trained as the user's own loop would: a true optimizer and its scheduler."""

from typing import Any

import torch
from torch import nn

from optadvisor.targets.batches import Batch
from optadvisor.targets.model_file.current import build_current
from optadvisor.targets.model_file.workload import Workload
from optadvisor.targets.profile import Profile
from optadvisor.trials.candidate import build_candidate
from optadvisor.trials.values import Trial


class PlainLearner:
    def __init__(self, workload: Workload, profile: Profile, model: nn.Module, trial: Trial) -> None:
        self._workload, self._model = workload, model
        self._parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._scaler = torch.amp.GradScaler(workload.device.type, enabled=workload.loop.autocast == "float16")
        self._rate_scale = 1.0
        settings, steps = trial.settings, max(trial.steps, 1)
        self._optimizer: Any
        if settings.is_baseline:
            assert profile.current and workload.definition.configure_optimizers
            self._optimizer, self._scheduler = build_current(
                workload.definition.configure_optimizers, model, steps
            )
            self._rate_scale = settings.lr / profile.current.lr if profile.current.lr else 1.0
            for group in self._optimizer.param_groups:
                if group.get("weight_decay"):
                    group["weight_decay"] *= settings.weight_decay / profile.current.weight_decay
            getattr(self._optimizer, "train", lambda: None)()
        else:
            self._optimizer, self._scheduler = build_candidate(settings, profile, model, steps)

    def step(self, batches: list[Batch]) -> torch.Tensor:
        for parameter in self._parameters:
            parameter.grad = None
        losses = []
        for batch in batches:
            loss = self._workload.loss(self._model, self._workload.on_device(batch)).reshape(1)
            self._scaler.scale(loss / len(batches) if len(batches) > 1 else loss).backward()
            losses.append(loss.detach())
        if (largest := self._workload.loop.clip_grad_norm) is not None:
            self._scaler.unscale_(self._optimizer)
            nn.utils.clip_grad_norm_(self._parameters, largest)
        self._update()
        if self._scheduler:
            self._scheduler.step()
        return losses[0] if len(losses) == 1 else torch.stack(losses).mean(0)

    def _update(self) -> None:
        # Scaling around the step alone varies the user's rate under any scheduler of theirs.
        groups = self._optimizer.param_groups if self._rate_scale != 1 else []
        rates = [group["lr"] for group in groups]
        for group in groups:
            group["lr"] = group["lr"] * self._rate_scale
        self._scaler.step(self._optimizer)
        self._scaler.update()
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate

    def finish(self) -> None:
        getattr(self._optimizer, "eval", lambda: None)()

    def losses(self, batch: Batch) -> torch.Tensor:
        return self._workload.loss(self._model, self._workload.on_device(batch)).detach().reshape(1)

    def weights(self) -> torch.Tensor:
        return torch.cat([parameter.detach().reshape(1, -1) for parameter in self._parameters], 1)

    def lane_model(self, lane: int) -> nn.Module:
        return self._model
