"""The real run of a model file: the reference loop, at full length, on all of the user's data."""

import math
import time
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import torch
from torch import nn

from optadvisor.errors import AdvisorError
from optadvisor.files import replacing
from optadvisor.slot import Slot
from optadvisor.targets.faults import blame
from optadvisor.targets.model_file.workload import close_workload, open_workload
from optadvisor.targets.profile import Profile
from optadvisor.targets.source import Source
from optadvisor.trials.loop import SECONDS_BETWEEN_NOTES, threads
from optadvisor.trials.plain import PlainLearner, refresh_statistics
from optadvisor.trials.scoring import score_lanes
from optadvisor.trials.values import Heartbeat, Outcome, Trial

LAST_SHARE = 0.05  # of the run, over which the final training loss is averaged
OVERFLOWS_IN_A_ROW = 32  # under a loss scaler a few are only skipped steps


@dataclass(frozen=True)
class Trained:
    training_loss: float
    validation: Outcome | None  # only on a val_dataloader: what probes set aside has now been trained on


def train_in_full(slot: Slot, source: Source, profile: Profile, trial: Trial, output: Path | None) -> Trained:
    try:
        with threads(torch.get_num_threads()):
            workload = open_workload(source, trial.seed, slot.device_for(profile.device))
            workload.follow(profile.model_copy(update={"start": "reloaded"}))
            model = workload.new_model(trial.seed)
            with blame("Training"), workload.randomness.apart(trial.seed + 1):
                learner, batches = (
                    PlainLearner(workload, profile, model, trial),
                    workload.all_batches(trial.seed),
                )
                losses = _Losses(slot)
                for _ in range(trial.steps):
                    losses.add(learner.step(list(islice(batches, workload.loop.accumulate))))
                learner.finish()
                refresh_statistics(learner, profile, batches)
                last = losses.final(model)
            if output:  # before scoring, whose faults must not cost the run
                _save(model, output)
            if profile.held_out != "given":
                return Trained(last, None)
            with blame("Validation"):
                (scored,) = score_lanes(workload, model, learner, workload.held_out, False, lambda: None)
            return Trained(last, Outcome(steps=trial.steps, **scored))
    finally:
        close_workload()


class _Losses:
    """Read now and then, for each reading waits on the device."""

    def __init__(self, slot: Slot) -> None:
        self._slot, self._read_at = slot, time.monotonic()
        self._read: list[float] = []
        self._unread: list[torch.Tensor] = []

    def add(self, loss: torch.Tensor) -> None:
        self._unread.append(loss)
        if time.monotonic() - self._read_at >= SECONDS_BETWEEN_NOTES:
            self._report()

    def final(self, model: nn.Module) -> float:
        self._report()
        last = _finite_mean(self._read[-math.ceil(LAST_SHARE * len(self._read)) :])
        if math.isnan(last) or not all(w.isfinite().all() for w in model.parameters() if w.requires_grad):
            raise self._divergence()
        return last

    def _report(self) -> None:
        recent = torch.cat(self._unread).tolist() if self._unread else []
        self._read += recent
        self._unread, self._read_at = [], time.monotonic()
        if len(self._read) >= OVERFLOWS_IN_A_ROW and math.isnan(
            _finite_mean(self._read[-OVERFLOWS_IN_A_ROW:])
        ):
            raise self._divergence()
        if recent:
            self._slot.report(Heartbeat(0, len(self._read), (_finite_mean(recent),)))

    def _divergence(self) -> AdvisorError:
        step = max((step for step, loss in enumerate(self._read, 1) if math.isfinite(loss)), default=0)
        return AdvisorError(
            f"Training diverged after step {step:,}, so no weights were saved. "
            "`optadvisor verify` tries the advice at full length, and withdraws it if it fails."
        )


def _finite_mean(losses: list[float]) -> float:
    finite = list(filter(math.isfinite, losses))
    return sum(finite) / len(finite) if finite else math.nan


def _save(model: nn.Module, output: Path) -> None:
    state = model.state_dict()
    state.update({name: value.cpu() for name, value in state.items() if isinstance(value, torch.Tensor)})
    with replacing(output) as file:
        if output.suffix == ".safetensors":
            from safetensors.torch import save

            # Copies, since the format refuses tied weights.
            file.write(save({name: value.contiguous().clone() for name, value in state.items()}))
        else:
            torch.save(state, file)
