"""The training loop: a cohort becomes one outcome for each of its trials."""

import math
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import numpy as np
import torch

from optadvisor.errors import InputError
from optadvisor.slot import Slot
from optadvisor.targets.faults import blame, is_out_of_memory
from optadvisor.targets.model_file.workload import Workload, open_workload
from optadvisor.targets.profile import Profile
from optadvisor.targets.source import Objects, Source
from optadvisor.trials.lanes import LaneLearner
from optadvisor.trials.learner import Learner
from optadvisor.trials.plain import PlainLearner
from optadvisor.trials.scoring import held_out_batches, score_lanes
from optadvisor.trials.values import Cohort, Heartbeat, Mismatch, Outcome, Trial

STEPS_BETWEEN_CHECKS = 32  # for divergence; each one waits on the device
SECONDS_BETWEEN_NOTES = 0.2
# Weights this large overflow in one or two products, so code that then raises has met a divergence.
RUNAWAY = 1e8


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
        workload = open_workload(origin, seed, slot.device)
        if difference := profile.fingerprint.difference(workload.fingerprint):
            return Mismatch(difference)
        spent = 0
        if cohort.lanes:
            outcomes = _Training(slot, workload, profile, cohort, range(len(cohort.trials))).run(
                as_lanes=True
            )
            if outcomes[0].status != "failed":
                return outcomes
            # An error in one lane stops them all, and may be the fault of lanes, so each runs again alone.
            spent = outcomes[0].steps
        alone = (_Training(slot, workload, profile, cohort, [index]) for index in range(len(cohort.trials)))
        outcomes = [training.run(as_lanes=False)[0] for training in alone]
        return [outcome.model_copy(update={"steps": outcome.steps + spent}) for outcome in outcomes]


class _Training:
    def __init__(
        self, slot: Slot, workload: Workload, profile: Profile, cohort: Cohort, indices: Sequence[int]
    ):
        self._slot, self._workload, self._profile, self._cohort = slot, workload, profile, cohort
        self._first = indices[0]
        self._trials: list[Trial] = [cohort.trials[index] for index in indices]
        self._learner: Learner | None = None
        self._losses: list[list[float]] = []  # a row for each step
        self._unread: list[torch.Tensor] = []
        self._path: list[torch.Tensor] = []
        self._noted_step, self._noted_at = 0, time.monotonic()

    def run(self, as_lanes: bool) -> list[Outcome]:
        try:
            with blame("Training"), self._workload.randomness.apart(self._trials[0].seed + 1):
                return self._train_and_score(as_lanes)
        except InputError as error:
            return self._after_error(error)

    def _train_and_score(self, as_lanes: bool) -> list[Outcome]:
        workload, trial = self._workload, self._trials[0]
        model = workload.new_model(trial.seed)
        learner = self._learner = (
            LaneLearner(workload, self._profile, model, self._trials)
            if as_lanes
            else PlainLearner(workload, self._profile, model, trial)
        )
        batches = workload.streams.batches(trial.data_fraction, trial.seed)
        keeps_path = self._profile.parameters == 2
        started = time.perf_counter()
        for step in range(1, trial.steps + 1):
            if keeps_path:
                self._path.append(learner.weights().clone())
            self._unread.append(learner.step(list(islice(batches, workload.loop.accumulate))))
            self._note()
            if step % STEPS_BETWEEN_CHECKS == 0 and self._all_diverged():
                return [self._outcome(lane, status="diverged") for lane in range(len(self._trials))]
        learner.finish()
        self._read_losses()
        seconds = (time.perf_counter() - started) / len(self._trials)

        held_out = held_out_batches(workload, batches, self._cohort.held_out_batches)
        outcomes = []
        for lane, scores in enumerate(
            score_lanes(workload, model, learner, held_out, self._cohort.folds, self._note)
        ):
            if math.isfinite(scores.score):
                outcomes.append(self._outcome(lane, status="ok", seconds=seconds, **vars(scores)))
            else:
                outcomes.append(self._outcome(lane, status="diverged"))
        return outcomes

    def _after_error(self, error: InputError) -> list[Outcome]:
        self._read_losses()
        facts: dict[str, object] = {"status": "failed", "reason": str(error)}
        if is_out_of_memory(error):
            facts |= {"reason": "It ran out of memory.", "out_of_memory": True}
        elif len(self._trials) == 1 and self._ran_away():
            facts["status"] = "diverged"
        return [self._outcome(lane, **facts) for lane in range(len(self._trials))]

    def _ran_away(self) -> bool:
        if self._learner is None or not self._losses:
            return False
        first, last = self._losses[0][0], self._losses[-1][0]
        largest_weight = float(self._learner.weights().abs().max())
        return not (largest_weight < RUNAWAY and last - first < RUNAWAY**0.5 * (abs(first) + 1))

    def _outcome(self, lane: int, **facts: object) -> Outcome:
        return Outcome.model_validate(
            {
                "steps": len(self._losses),
                "losses": [row[lane] for row in self._losses],
                "path": [row[lane].tolist() for row in self._path],
                **facts,
            }
        )

    def _read_losses(self) -> None:
        if self._unread:
            self._losses += torch.stack(self._unread).tolist()
            self._unread.clear()

    def _all_diverged(self) -> bool:
        self._read_losses()
        # Under a loss scaler one overflow is only a skipped step, so it takes several in a row.
        return bool(self._losses) and not np.isfinite(self._losses[-4:]).any()

    def _note(self) -> None:
        if time.monotonic() - self._noted_at < SECONDS_BETWEEN_NOTES:
            return
        self._read_losses()
        recent = self._losses[self._noted_step :]
        self._noted_step, self._noted_at = len(self._losses), time.monotonic()
        means = tuple(np.mean(recent, 0).tolist()) if recent else ()
        self._slot.report(Heartbeat(self._first, self._noted_step, means))
