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
from optadvisor.trials.loop import threads
from optadvisor.trials.losses import SECONDS_BETWEEN_NOTES, Losses, finite_mean
from optadvisor.trials.plain import PlainLearner, refresh_statistics
from optadvisor.trials.scoring import score_lanes
from optadvisor.trials.values import Outcome, Trial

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
                losses, noted_at = Losses(), time.monotonic()
                for step in range(1, trial.steps + 1):
                    losses.add(learner.step(list(islice(batches, workload.loop.accumulate))))
                    if step == trial.steps or time.monotonic() - noted_at >= SECONDS_BETWEEN_NOTES:
                        if step >= OVERFLOWS_IN_A_ROW and losses.have_diverged(OVERFLOWS_IN_A_ROW):
                            raise _divergence(losses.curve())
                        slot.report(losses.heartbeat(0))
                        noted_at = time.monotonic()
                learner.finish()
                refresh_statistics(learner, profile, batches)
                last = _final_loss(losses.curve(), model)
            if output:  # before scoring, whose faults must not cost the run
                _save(model, output)
            if profile.held_out != "given":
                return Trained(last, None)
            with blame("Validation"):
                (scored,) = score_lanes(workload, model, learner, workload.held_out, False, lambda: None)
            return Trained(last, Outcome(steps=trial.steps, **scored))
    finally:
        close_workload()


def _final_loss(curve: list[float], model: nn.Module) -> float:
    last = finite_mean(curve[-math.ceil(LAST_SHARE * len(curve)) :])
    if math.isnan(last) or not all(w.isfinite().all() for w in model.parameters() if w.requires_grad):
        raise _divergence(curve)
    return last


def _divergence(curve: list[float]) -> AdvisorError:
    step = max((step for step, loss in enumerate(curve, 1) if math.isfinite(loss)), default=0)
    return AdvisorError(
        f"Training diverged after step {step:,}, so no weights were saved. "
        "`optadvisor verify` tries the advice at full length, and withdraws it if it fails."
    )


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
