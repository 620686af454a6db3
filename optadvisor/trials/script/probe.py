"""One trial: the script with a stand-in for its optimizer, stopped after some steps and scored its own way."""

import math
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.optim import Optimizer

from optadvisor import labelled
from optadvisor.errors import InputError
from optadvisor.targets.devices import peak_bytes, repeatably
from optadvisor.targets.faults import is_device_assert, is_out_of_memory
from optadvisor.targets.profile import Profile
from optadvisor.targets.script.loaders import Loader, held_out_rows, subset
from optadvisor.targets.script.losses import GainOverConstant
from optadvisor.targets.script.printed import numbers_in
from optadvisor.targets.source import Objects, Source
from optadvisor.trials.divergence import STEPS_BETWEEN_CHECKS, has_diverged, outcome_without_device
from optadvisor.trials.losses import Losses, finite_mean
from optadvisor.trials.script.faults import failure
from optadvisor.trials.script.harness import Harness, NeedsCare, skipped
from optadvisor.trials.script.processes import Channel
from optadvisor.trials.script.stand_in import Closure, StandIn, Step, host_for, stand_in, weights_of
from optadvisor.trials.values import Mismatch, Outcome, Trial

COMPARED_STEPS = 4  # the last, on which the model is compared with a constant


@dataclass(frozen=True)
class Request:
    trial: Trial
    place: int  # in its cohort
    threads: int
    held_out_batches: int
    careful: bool


class Probe(Harness):
    def __init__(self, origin: Source | Objects, seed: int, profile: Profile, channel: Channel) -> None:
        assert profile.script
        super().__init__(origin, seed, profile.script, channel)
        if profile.own_candidates:
            sys.path.append(self.source.folder)
        self._profile, self._scoring = profile, profile.script.scoring
        self._stand_ins: dict[Optimizer, StandIn] = {}
        self._losses = Losses()
        self._seconds = 0.0
        self._first_loss = torch.zeros(())
        self._computed_passes = 0
        self._upcoming: list[Tensor] = []
        self._latest: dict[str, float] = {}  # of what it has printed since it began to train
        self._fresh: list[str] = []  # the labels printed since the weights were frozen and evaluated
        self._word = (labelled.words(self._scoring.label or "") or ("",))[-1]
        self._is_subset = self._has_asked = False
        self._held_out: list[list[int]] = []
        self._gain, self._comparing, self._compared = GainOverConstant(), ExitStack(), 0

    def on_ready(self) -> None:
        if self.code_digest(self.known.files) != self._profile.fingerprint.code:
            self.finish(Mismatch("the script, or a module beside it, has changed"))
        self._request: Request = self.channel.next_request()
        self._trial = self._request.trial
        self._steps = self._trial.steps
        if self._scoring.means == "upcoming":  # the script must have steps left in which to be scored
            scoring = math.ceil((self._request.held_out_batches + 1) / self._profile.loop.accumulate)
            self._steps = min(self._steps, max(1, (self._profile.steps or 0) - scoring))
        self.known = self.known.model_copy(update={"careful": self._request.careful})
        self.set_threads(self._request.threads)
        torch.set_flush_denormal(True)  # a strong decay breeds them, and they slow a CPU a hundredfold
        self._for_good = ExitStack()
        self._for_good.enter_context(repeatably(torch.device(self._profile.device), strictly=False))
        self._started = time.perf_counter()

    def on_epoch(self, loader: Loader) -> None:
        is_training = self.is_ready and self.loaders.ordinal(loader) == self.known.loader
        holds_out = self._scoring.holds_out
        if is_training and (self._trial.data_fraction < 1 or holds_out) and not self._is_subset:
            self._is_subset, self._held_out = True, held_out_rows(loader) if holds_out else []
            subset(loader, self._trial.data_fraction, self._trial.seed, holds_out=holds_out)

    def on_pass(self, loss: Tensor) -> None:
        self._comparing.close()

    def update(self, optimizer: Optimizer, original: Step, closure: Closure) -> Any:
        if self.frozen_passes or (self.coasting and closure) or not self._trial.steps:
            return skipped(closure)
        if optimizer not in self._stand_ins:
            host = host_for(optimizer, self.optimizers.index(optimizer), self._profile)
            if host is None:
                self.finish(Mismatch("its optimizer's parameters have changed"))
            self._stand_ins[optimizer] = stand_in(
                optimizer, host, self._trial.settings, self._profile, self._steps
            )
        return self._stand_ins[optimizer].step(original, closure)

    def on_step(self, loss: Tensor) -> None:
        if self.coasting:
            return
        self._first_loss = loss if self.steps == 1 else self._first_loss
        if self._steps:
            self._losses.add(loss)
        if 0 < self._steps - self.steps <= COMPARED_STEPS:
            self._compared += 1
            self._comparing.enter_context(self._gain)
        if self.steps % STEPS_BETWEEN_CHECKS == 0 and self._losses.have_diverged():
            self._answer(status="diverged")
        if self.steps >= self._steps:
            self._seconds = time.perf_counter() - self._started
            hurries = not self.known.careful and self._scoring.means != "upcoming"
            self.freeze(remembers=hurries)
            if self._held_out and self.loaders.training is not None:
                self.loaders.feed(self.loaders.training, self._held_out[: self._request.held_out_batches])
            if hurries and self._scoring.between_epochs:
                self.loaders.epoch_limit = self._profile.loop.accumulate

    def on_frozen_pass(self, loss: Tensor, *, was_computed: bool) -> None:
        if self._scoring.means == "upcoming":
            self._upcoming.append(loss)
            if len(self._upcoming) > self._request.held_out_batches:
                self._score_upcoming()
            return
        if self._scoring.label in self._fresh:
            self._score(self._latest)
        self._computed_passes += was_computed

    def on_line(self, line: str, is_bar: bool) -> None:
        scoring = self._scoring
        if scoring.means != "printed" or not self.steps:
            return
        is_fresh = self.may_have_a_score if scoring.follows_evaluation else self.frozen_passes > 0
        if not is_fresh and self._word not in line.lower():
            return
        numbers = numbers_in(line, exactly=(scoring.label, scoring.loss_label).__contains__)
        self._latest |= numbers
        if is_fresh:
            self._fresh += [label for label, _ in numbers]
            has_loss = scoring.loss_label in (None, *self._fresh)
            if has_loss and 0 < scoring.prints <= self._fresh.count(scoring.label or ""):
                self._score(self._latest)

    @property
    def watches_losses(self) -> bool:
        return self._scoring.means == "losses"

    def on_evaluation_loss(self, loss: float) -> None:
        self._answer_with(loss, loss)

    def on_framework_batch(self, *, is_last: bool) -> None:
        assert self.framework
        if self._has_asked or not (self.coasting or is_last):
            return
        self._has_asked = True
        if self._scoring.means == "framework":
            self._score(self.framework.metrics())
        if self._scoring.means != "upcoming":
            self.framework.stop()

    def on_end(self, error: BaseException | None) -> NoReturn:
        self._comparing.close()
        if not self.is_ready:
            self.finish(failure(self.source, error, self.channel.last_lines()))
        if error is None:  # its length, or its own early stopping, came first
            if self._scoring.label in self._latest:
                self._score(self._latest)
            if self._upcoming:
                self._score_upcoming()
        if error and is_device_assert(error):  # after which no tensor can be read
            self.finish(outcome_without_device(error, self._losses.curve()))
        if is_out_of_memory(error):
            self._answer(status="failed", reason="It ran out of memory.", out_of_memory=True)
        if error and self._has_diverged(error):
            self._answer(status="diverged")
        if self.coasting and not self.known.careful:
            self.finish(NeedsCare())
        if isinstance(error, InputError):
            self.finish(error)
        ending = f"It ended after {self.steps:,} steps with no score."
        self._answer(status="failed", reason=str(failure(self.source, error, "")) if error else ending)

    def progress(self) -> object:
        return self._losses.heartbeat(self._request.place) if self.is_ready else None

    def _read(self) -> list[float]:
        return self._losses.read().curve()

    def _has_diverged(self, error: BaseException) -> bool:
        moved = [
            weight for optimizer in self._stand_ins for weight in weights_of(optimizer) if weight.numel()
        ]
        largest = torch.tensor([0.0, *(weight.detach().abs().max().item() for weight in moved)])
        blamed = RuntimeError()
        blamed.__cause__ = error
        return has_diverged(blamed, self._read(), largest, again=lambda: None)

    def _score_upcoming(self) -> NoReturn:
        losses = self._upcoming[1:] or self._upcoming  # the first batch may have been fetched ahead
        mean = float(torch.stack(losses).mean()) * self._profile.loop.accumulate
        self._answer_with(mean, mean)

    def _score(self, numbers: dict[str, float]) -> NoReturn:
        scoring = self._scoring
        value = numbers.get(scoring.label or "", math.nan)
        # Without a held-out loss, the training loss still breaks ties and shows which way the score runs.
        curve = self._read()
        recent = curve[-1 - len(curve) // 10 :] or [float(self._first_loss)]
        loss = numbers.get(scoring.loss_label or "", finite_mean(recent))
        loss = loss if self._profile.own_score else value
        shown = [scoring.label, *labelled.held_out_scores(numbers)]
        others = {label: numbers[label] for label in shown if label in numbers}
        self._answer_with(-value if scoring.maximize else value, loss, others if len(others) > 1 else None)

    def _answer_with(
        self, score: float, loss: float | None, others: dict[Any, float] | None = None
    ) -> NoReturn:
        # An accuracy stays finite whatever becomes of the weights.
        recent = self._read()[-4:] or [0.0]
        if not (math.isfinite(score) and math.isfinite(loss or 0) and any(map(math.isfinite, recent))):
            self._answer(status="diverged")
        seconds = self._seconds or time.perf_counter() - self._started
        self._answer(
            status="ok",
            gain_over_constant=self._gain.gain(self._compared),
            score=score,
            held_out_loss=loss,
            other_scores=others or {},
            seconds=seconds,
        )

    def _answer(self, **facts: Any) -> NoReturn:
        # The first frozen step is computed in any case, as an evaluation's batch would be.
        frozen = max(0, self._computed_passes // self._profile.loop.accumulate - 1)
        if facts["status"] == "ok":
            frozen += self._trial.steps - self._steps
        peak = peak_bytes(torch.device(self._profile.device))
        curve = self._read()
        self.finish(Outcome(steps=len(curve) + frozen, losses=curve, peak_bytes=peak, **facts))
