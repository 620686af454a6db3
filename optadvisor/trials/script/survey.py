"""One run of the script to understand it: a few real steps, and then the rest with its weights frozen."""

import math
import os
import time
import traceback
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from optadvisor.errors import InputError
from optadvisor.targets.optimizers import blueprint_of
from optadvisor.targets.script.facts import Understanding
from optadvisor.targets.script.lines import (
    SETS_RATE,
    STOPS_EARLY,
    Line,
    epoch_counter,
    running_line,
    users_files,
)
from optadvisor.targets.script.loaders import Loader
from optadvisor.targets.script.schedule import ScheduleReader
from optadvisor.targets.shipping import code_path
from optadvisor.targets.source import Objects, Source
from optadvisor.trials.script.description import Seen, describe
from optadvisor.trials.script.faults import failure
from optadvisor.trials.script.first_steps import FirstSteps
from optadvisor.trials.script.harness import Harness, NeedsCare, skipped
from optadvisor.trials.script.processes import Channel
from optadvisor.trials.script.score_finder import ScoreFinder
from optadvisor.trials.script.stand_in import ONE_STAGE, Closure, Step, weights_of

REAL_STEPS = 5  # the first warms up, the second is traced, and the rest are timed
SHORT_RUN = 20_000  # batches; a run of so few is followed to its end, which takes seconds
SLACK = 0.02  # by which a length may be off, as where a loop runs to `max_iters` inclusive


class Survey(Harness):
    def __init__(self, origin: Source | Objects, known: Understanding, channel: Channel) -> None:
        super().__init__(origin, 0, known, channel)
        self._started = time.perf_counter()
        self.schedule = ScheduleReader(lambda: self.steps, marks_reads=not known.careful)
        self.finder = ScoreFinder(self.source)
        self.first = FirstSteps(self.loaders)
        self.seen = Seen(self.source, known, self.first, self.schedule)
        self._built_at: dict[Optimizer, tuple[int, Line | None]] = {}
        self._moved: list[Optimizer] = []  # since the last backward pass
        self._moved_before: list[Optimizer] = []
        self._epoch: int | None = None
        self._epoch_steps: dict[str, int] = {}  # by what showed it
        self._frozen_at = 0.0
        self._has_stopped_framework = False

    def on_optimizer(self, optimizer: Optimizer) -> None:
        self._built_at[optimizer] = self.steps, running_line()
        self.schedule.watch(optimizer)
        optimizer.register_load_state_dict_pre_hook(self._on_loading)

    def _on_loading(self, _: Optimizer, saved: dict[str, Any]) -> None:
        if saved.get("state"):
            self.seen.resumes_at = running_line() or Line(str(self.source.path), 1)

    def on_ready(self) -> None:
        self.seen.load_seconds = time.perf_counter() - self._started
        self.seen.can_be_copied = self.channel.can_be_copied
        folder = code_path(self.source.path).parent
        self.seen.files = tuple(os.path.relpath(file, folder) for file in self._files)
        self.seen.code = self.code_digest(self.seen.files)
        self.seen.framework, self.seen.framework_line = self.framework, running_line()

    def on_epoch(self, loader: Loader) -> None:
        if not self.is_ready:
            self.seen.early_loaders.append(loader)
        if loader is self.loaders.training and self.steps and torch.is_grad_enabled():
            per_epoch = self._epoch_steps.setdefault("loader", self.steps)
            if self.loaders.epoch_limit:  # the steps that were left out
                self.steps = math.ceil(self.steps / per_epoch) * per_epoch
        self.seen.loader_lines.setdefault(self.loaders.ordinal(loader), running_line())

    def on_pass(self, loss: Tensor) -> None:
        weights = [weight for optimizer in self.optimizers for weight in weights_of(optimizer)]
        self.first.before_backward(loss, weights, self.framework.model if self.framework else None)
        self._on_any_pass()

    def on_frozen_pass(self, loss: Tensor, *, was_computed: bool) -> None:
        self._on_any_pass()
        self._refusing(self.finder.end_stretch)
        if self.finder.scoring:
            self.seen.scoring_seconds = self.seen.scoring_seconds or time.perf_counter() - self._frozen_at
            self.loaders.evaluation_limit = None if self.known.careful else 1
        if len(self.losses) == 1:
            self._stop_if_enough()

    def _on_any_pass(self) -> None:
        if self._moved:
            self._moved, self._moved_before = [], self._moved
        if (loader := self.loaders.training) is not None and self.seen.loader is None:
            self.seen.loader, self.seen.loader_ordinal = loader, self.loaders.ordinal(loader)
        elif loader is not self.seen.loader:
            self.seen.keeps_its_loader = False
            self._epoch_steps.setdefault("new loader", self.steps)
        if (
            "counter" not in self._epoch_steps
            and "loader" not in self._epoch_steps
            and self.steps < SHORT_RUN
        ):
            epoch, self._epoch = self._epoch, epoch_counter()
            if epoch is not None and self._epoch is not None and epoch != self._epoch and self.steps:
                self._epoch_steps["counter"] = self.steps

    def update(self, optimizer: Optimizer, original: Step, closure: Closure) -> Any:
        if self.frozen_passes or (self.coasting and closure):
            result = skipped(closure)
        else:
            started = time.perf_counter()
            result = original(closure) if closure else original()
            self.first.update_seconds += 0 if closure else time.perf_counter() - started
            gradients = (weight.grad for weight in weights_of(optimizer) if weight.grad is not None)
            self.first.has_sparse_gradients |= any(gradient.is_sparse for gradient in gradients)
        self._check_stepping(optimizer)
        self._moved.append(optimizer)
        self.seen.blueprint = self.seen.blueprint or blueprint_of(optimizer, self.first.model)
        self.seen.hosts.setdefault(
            optimizer, (self.optimizers.index(optimizer), self._built_at[optimizer][1])
        )
        self.seen.sizes.setdefault(optimizer, len(weights_of(optimizer)))
        step = self.steps - (not self.losses)
        if self.loaders.epoch_limit:  # which stands for its whole epoch
            for end in (step, step + self._epoch_steps["loader"] - 1):
                self.schedule.record(end, [optimizer], None)
        else:
            self.schedule.record(step, [optimizer], self._length)
        return result

    def _check_stepping(self, optimizer: Optimizer) -> None:
        built_after, line = self._built_at[optimizer]
        where = f" (line {line.number})" if line else ""
        if not hasattr(self.first, "model"):
            self.refuse(
                f"steps its optimizer{where} with no call of `backward()`, so its loss cannot be seen."
            )
        if built_after:
            self.refuse(f"builds another optimizer{where} after {built_after:,} steps. {ONE_STAGE}")
        if self.losses and self._moved_before and optimizer not in self._moved_before:
            self.refuse(
                f"alternates between optimizers{where} with different losses, as a GAN does. "
                "Then no one loss measures progress, so there is nothing to race on."
            )
        if self.seen.sizes.get(optimizer) not in (None, len(weights_of(optimizer))):
            self.refuse(f"adds parameters to its optimizer{where} after {self.steps:,} steps. {ONE_STAGE}")

    def on_step(self, loss: Tensor) -> None:
        if self.coasting:
            return
        self.first.after_step(loss, len(self.losses))
        if self.steps == 1 and not math.isfinite(self.first.losses[0]):
            self.refuse(
                f"has a loss of {self.first.losses[0]} before any training. Look for missing values in its data."
            )
        if self.steps >= REAL_STEPS and self.seen.hosts:  # a loss scaler may skip the first few
            self.first.batches.stop()
            self.seen.scales_loss = self.scales_loss
            self._frozen_at = time.perf_counter()
            self.freeze(remembers=not self.known.careful)

    def on_model_call(self, trains: bool) -> None:
        super().on_model_call(trains)
        if not trains:
            self._on_evaluation()

    def _on_evaluation(self) -> None:
        self.finder.on_evaluation(
            between_epochs=self.loaders.training is not None and not self.loaders.is_in_epoch
        )

    def on_line(self, line: str, is_bar: bool) -> None:
        if self.coasting and not self.finder.scoring:
            if self.coasting.has_unexplained_calls:
                self._on_evaluation()
            self.finder.on_line(line, is_bar=is_bar, follows_evaluation=self.may_have_a_score)

    @property
    def watches_losses(self) -> bool:
        return self.finder.evaluations < 2 and not self.finder.scoring and not self.framework

    def on_evaluation_loss(self, loss: float) -> None:
        self.finder.on_evaluation_loss()

    def on_framework_batch(self, *, is_last: bool) -> None:
        framework = self.framework
        assert framework
        if not self.coasting or self._has_stopped_framework:
            return
        if not self.seen.has_asked_framework:
            self.seen.has_asked_framework = True
            metrics = framework.metrics()
            self.finder.scoring = self._refusing(lambda: self.finder.among(metrics, "framework"))
            self.finder.offer(metrics)
            self.seen.scoring_seconds = time.perf_counter() - self._frozen_at
        schedulers = framework.schedulers()
        plateaus = [each for each, _ in schedulers if isinstance(each, ReduceLROnPlateau)]
        self.schedule.plateau = next(iter(plateaus), self.schedule.plateau)
        cadences = [(each, interval) for each, interval in schedulers if each not in plateaus]
        if self._sets_rate_by_hand or not all(isinstance(each, LRScheduler) and n for each, n in cadences):
            return  # only running it shows its schedule
        self.schedule.extend(cadences, list(self.seen.hosts), self._length or 0)  # type: ignore[arg-type]
        if self.finder.scoring or self.source.in_memory:
            self._conclude()
        self._has_stopped_framework = True
        framework.stop()

    def on_end(self, error: BaseException | None) -> NoReturn:
        if error is not None and self.coasting and not self.known.careful:
            self.finish(NeedsCare())
        if error is not None or not self.seen.hosts:
            self.finish(failure(self.source, error, self.channel.last_lines()))
        if not self.coasting:
            self.refuse(f"ends after {self.steps} steps, which are too few to race on.")
        if not self._has_stopped_framework:
            per_epoch = self._epoch_steps["loader"] if self.loaders.epoch_limit else 1
            self.seen.ends_after = self.steps = math.ceil(self.steps / per_epoch) * per_epoch
            self.seen.stops_early = any(STOPS_EARLY.search(text) for text in self._texts)
            if self._epoch is not None or (
                self.loaders.training is not None and not self.loaders.is_in_epoch
            ):
                self._epoch_steps.setdefault("only epoch", self.steps)
            if not self._sets_rate_by_hand and self._length:
                self.schedule.extend(self.schedule.cadences() or (), list(self.seen.hosts), self._length)
        self._conclude()

    def _stop_if_enough(self) -> None:
        length, batches = self._length, self.steps * self.first.accumulate
        if length is None:
            if batches > SHORT_RUN:
                self._conclude()
        elif self.steps > (1 + SLACK) * length + 1:
            self.seen.goes_on = True
            if self.finder.has_a_way or (self.steps > 2 * length and batches > SHORT_RUN):
                self._conclude()
        elif length * self.first.accumulate > SHORT_RUN and self.finder.has_a_way:
            cadences = None if self._sets_rate_by_hand else self.schedule.cadences()
            if cadences is not None and len(cadences) <= len(self.seen.hosts):
                self.schedule.extend(cadences, list(self.seen.hosts), length)
                self._conclude()
            if self._goes_by_epochs() and not self.known.careful and not self.framework:
                self.loaders.epoch_limit = self.first.accumulate

    def _goes_by_epochs(self) -> bool:
        """Whether it counts epochs, and has set its rate after each of the first two and at no other time."""
        per_epoch = self._epoch_steps.get("loader", 0)
        is_regular = self.steps == 2 * per_epoch and self.schedule.set_after - {0} == {
            per_epoch,
            2 * per_epoch,
        }
        return is_regular and epoch_counter() is not None

    @property
    def _steps_per_epoch(self) -> int | None:
        if self.framework:
            return self.framework.steps_per_epoch
        for sign in ("loader", "counter", "new loader", "only epoch"):
            if self._epoch_steps.get(sign):
                return self._epoch_steps[sign]
        try:
            return math.ceil(len(self.seen.loader) / max(self.first.accumulate, len(self.losses)))  # type: ignore[arg-type]
        except TypeError:  # there is none, or it is a stream
            return None

    @property
    def _length(self) -> int | None:
        """As it was given, or as a framework has it."""
        if self.source.epochs is None:
            return self.source.steps or (self.framework.steps if self.framework else None)
        return (per_epoch := self._steps_per_epoch) and max(1, round(self.source.epochs * per_epoch))

    @property
    def _files(self) -> list[Path]:
        return (
            []
            if self.source.in_memory
            else users_files(code_path(self.source.path), Path(self.source.folder))
        )

    @cached_property
    def _texts(self) -> list[str]:
        return [file.read_text(encoding="utf-8", errors="replace") for file in self._files]

    @cached_property
    def _mentions_setting_a_rate(self) -> bool:
        return any(SETS_RATE.search(text) for text in self._texts)

    @property
    def _sets_rate_by_hand(self) -> bool:
        return self.schedule.is_set_by_hand or self._mentions_setting_a_rate

    def _refusing(self, work: Callable[[], Any]) -> Any:
        """An error raised into the script could be caught there."""
        try:
            return work()
        except InputError as error:
            self.finish(error)

    def _conclude(self) -> NoReturn:
        seen = self.seen
        seen.scoring, seen.score_line = self._refusing(self.finder.conclude), self.finder.line
        seen.scoring_seconds = seen.scoring_seconds or time.perf_counter() - self._frozen_at
        seen.length, seen.steps_per_epoch = self._length, self._steps_per_epoch
        seen.initial_draws = self.seeds.draws_of(w for host in seen.hosts for w in weights_of(host))
        try:
            self.finish(self._refusing(lambda: describe(seen)))
        except Exception:
            self.finish(RuntimeError(traceback.format_exc()))
