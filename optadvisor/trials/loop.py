"""The training loop: a cohort becomes one outcome for each of its trials."""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import nn

from optadvisor.errors import InputError
from optadvisor.slot import Slot
from optadvisor.targets.batches import Batch
from optadvisor.targets.devices import forget_peak, is_gpu, peak_bytes, repeatably
from optadvisor.targets.faults import blame, has_lost_device, is_out_of_memory
from optadvisor.targets.model_file.workload import Workload, open_workload
from optadvisor.targets.profile import Profile
from optadvisor.targets.source import Objects, Source
from optadvisor.trials.divergence import STEPS_BETWEEN_CHECKS, has_diverged, outcome_without_device
from optadvisor.trials.lanes import LaneLearner, suits_lanes
from optadvisor.trials.learner import Learner
from optadvisor.trials.losses import SECONDS_BETWEEN_NOTES, Losses
from optadvisor.trials.plain import PlainLearner, refresh_statistics
from optadvisor.trials.scoring import gain_over_constant, held_out_batches, score_lanes
from optadvisor.trials.values import Cohort, Mismatch, Outcome, Trial

FEWEST_STEPS_TO_LEARN = 10


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Also flushes denormal numbers, which a strong decay breeds and which slow a CPU a hundredfold."""
    before, was_flushing = torch.get_num_threads(), bool(torch.tensor(1e-40, device="cpu") * 2 == 0)
    torch.set_num_threads(count)
    torch.set_flush_denormal(True)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_flush_denormal(was_flushing)
        torch.set_num_threads(before)


def run_cohort(
    slot: Slot, origin: Source | Objects, seed: int, profile: Profile, cohort: Cohort
) -> list[Outcome] | Mismatch:
    with threads(cohort.threads), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        workload = open_workload(origin, seed, slot.device_for(profile.device))
        if difference := profile.fingerprint.difference(workload.fingerprint):
            return Mismatch(difference)
        workload.follow(profile)
        try:
            outcomes = _run_trials(slot, workload, profile, cohort)
            if workload.start == "cached" and workload.is_disturbed():
                # It changed state later than the inspection looked, so the fast paths may have differed.
                workload.forget_batches()
                workload.start = "restored"
                outcomes = _run_trials(slot, workload, profile, cohort)
        except _DeviceLost as lost:
            slot.retire()
            return [lost.outcome] * len(cohort.trials)
        return outcomes


class _DeviceLost(Exception):
    """No tensor can be read after this, and it cannot be told which lane was at fault."""

    def __init__(self, error: InputError, losses: list[float]) -> None:
        self.outcome = outcome_without_device(error, losses)


def _run_trials(slot: Slot, workload: Workload, profile: Profile, cohort: Cohort) -> list[Outcome]:
    training, everyone = partial(_Training, slot, workload, profile, cohort), range(len(cohort.trials))
    outcomes: dict[int, Outcome] = {}
    spent = 0
    if cohort.lanes and workload.start == "cached" and suits_lanes(profile, cohort.trials):
        outcomes = training(everyone, as_lanes=True).run()
        if any(outcome.reason and outcome.held_out_loss is None for outcome in outcomes.values()):
            # An error in one lane stops them all, and may be the fault of lanes, so each runs again alone.
            spent, outcomes = max(outcome.steps for outcome in outcomes.values()), {}
    for index in (index for index in everyone if index not in outcomes):
        outcome = training([index]).run()[index]
        if outcome.status == "failed" and is_gpu(workload.device):
            outcome = training([index], is_last_try=True).run()[index]
        outcomes[index] = outcome.model_copy(update={"steps": outcome.steps + spent})
        if workload.start == "cached" and workload.is_disturbed():
            break
    return [outcomes[index] for index in sorted(outcomes)]


class _Training:
    """A last try updates one tensor at a time, which needs least memory, and allows kernels that do not repeat."""

    def __init__(
        self,
        slot: Slot,
        workload: Workload,
        profile: Profile,
        cohort: Cohort,
        indices: Sequence[int],
        *,
        as_lanes: bool = False,
        is_last_try: bool = False,
    ):
        self._slot, self._workload, self._profile, self._cohort = slot, workload, profile, cohort
        self._indices, self._as_lanes, self._is_last_try = indices, as_lanes, is_last_try
        self._trials: list[Trial] = [cohort.trials[index] for index in indices]
        self._learner: Learner | None = None
        self._losses = Losses()
        self._latest: list[Batch] = []
        self._path: list[torch.Tensor] = []
        self._noted_at = time.monotonic()

    def run(self) -> dict[int, Outcome]:
        """By their places in the cohort, less any lane that must be trained again alone."""
        workload, seed = self._workload, self._trials[0].seed
        strictly = not self._profile.unrepeatable and not self._is_last_try
        try:
            with blame("Training"):
                model = workload.new_model(seed)
                forget_peak(workload.device)
                with workload.randomness.apart(seed + 1), repeatably(workload.device, strictly):
                    outcomes = self._train_and_score(model)
        except InputError as error:
            outcomes = self._after_error(error)
        astray = self._learner.astray() if isinstance(self._learner, LaneLearner) else []
        return {self._indices[lane]: each for lane, each in enumerate(outcomes) if lane not in astray}

    def _train_and_score(self, model: nn.Module) -> list[Outcome]:
        workload, profile, trial = self._workload, self._profile, self._trials[0]
        learner = self._learner = (
            LaneLearner(workload, profile, model, self._trials)
            if self._as_lanes
            else PlainLearner(workload, profile, model, trial)
        )
        if isinstance(learner, PlainLearner) and self._is_last_try and not trial.settings.is_baseline:
            for group in learner.optimizer.param_groups:
                group["foreach"] = False
        batches = workload.batches(trial.data_fraction, trial.seed)
        keeps_path = profile.parameters == 2 and not (profile.untrained or profile.complex_weights)
        started = time.perf_counter()
        for step in range(1, trial.steps + 1):
            if keeps_path:
                self._path.append(learner.weights().clone())
            self._latest = list(islice(batches, workload.loop.accumulate))
            self._losses.add(learner.step(self._latest))
            self._note()
            if step % STEPS_BETWEEN_CHECKS == 0 and self._losses.have_diverged():
                return [self._outcome(lane, status="diverged") for lane in range(len(self._trials))]
        learner.finish()
        self._losses.read()
        seconds = (time.perf_counter() - started) / len(self._trials)
        peak = peak_bytes(workload.device) if len(self._trials) == 1 and trial.steps else None
        if isinstance(learner, PlainLearner) and trial.steps:
            refresh_statistics(learner, profile, batches)

        held_out = self._latest = held_out_batches(workload, batches, self._cohort.held_out_batches)
        scored = score_lanes(workload, model, learner, held_out, self._cohort.folds, self._note)
        finished = [lane for lane, facts in enumerate(scored) if facts["status"] == "ok"]
        if finished and profile.heads and trial.steps >= FEWEST_STEPS_TO_LEARN:
            best = min(finished, key=lambda lane: scored[lane]["held_out_loss"])
            scored[best]["gain_over_constant"] = gain_over_constant(
                workload, learner.lane_model(best), profile.heads, held_out
            )
        return [
            self._outcome(lane, seconds=seconds, peak_bytes=peak, **facts)
            for lane, facts in enumerate(scored)
        ]

    def _after_error(self, error: InputError) -> list[Outcome]:
        if not has_lost_device(error):
            try:
                with blame("Training"):
                    self._losses.read()
            except InputError as earlier:  # a GPU reports an error only when it is next waited for
                error = earlier
        if has_lost_device(error):
            raise _DeviceLost(error, self._losses.curve())
        facts: dict[str, object] = {"status": "failed", "reason": str(error)}
        if is_out_of_memory(error):
            facts |= {"reason": "It ran out of memory.", "out_of_memory": True}
        elif isinstance(learner := self._learner, PlainLearner):
            losses = self._losses.curve()
            if has_diverged(
                error, losses, learner.weights(), lambda: list(map(learner.losses, self._latest))
            ):
                facts["status"] = "diverged"
        return [self._outcome(lane, **facts) for lane in range(len(self._trials))]

    def _outcome(self, lane: int, **facts: object) -> Outcome:
        losses = self._losses.curve(lane)
        return Outcome.model_validate(
            {
                "steps": len(losses),
                "losses": losses,
                "path": [row[lane].tolist() for row in self._path],
                **facts,
            }
        )

    def _note(self) -> None:
        if time.monotonic() - self._noted_at >= SECONDS_BETWEEN_NOTES:
            self._slot.report(self._losses.heartbeat(self._indices[0]))
            self._noted_at = time.monotonic()
