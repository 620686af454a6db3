"""`optadvisor train` for a script: the real thing, in this process, with the advice in place."""

import math
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch.optim import Optimizer

from optadvisor.errors import InputError
from optadvisor.targets.profile import Profile
from optadvisor.targets.script.frameworks import Framework, watch_frameworks
from optadvisor.targets.script.hooks import wrap
from optadvisor.targets.script.loaders import Loaders
from optadvisor.targets.script.program import be_a_group_of_one, run_script
from optadvisor.targets.source import Source
from optadvisor.trials.script.first_steps import Batches
from optadvisor.trials.script.in_place import put_in_place, say
from optadvisor.trials.script.stand_in import (
    Closure,
    Replaced,
    StandIn,
    Step,
    changes_nothing,
    host_for,
    on_each_optimizer,
    replace_step,
    stand_in,
)
from optadvisor.trials.values import Settings

SLACK = 0.05  # of the schedule's length
USE_TORCHRUN = (
    "The script starts processes of its own, which would train without the advice. "
    "Start them with `torchrun --nproc-per-node N -m optadvisor train`."
)


def train_script(
    source: Source, profile: Profile, settings: Settings, steps: int | None, is_as_probed: bool
) -> None:
    """`steps` is the run's length, where the user has stated another."""
    if Path(source.folder).is_dir():
        os.chdir(source.folder)
    if profile.own_candidates:
        sys.path.append(source.folder)
    run = _RealRun(source, profile, settings, steps)
    run.install(counts_examples=run.processes > 1 or torch.cuda.device_count() > 1 or not is_as_probed)
    run_script(source)
    run.check_length()


class _RealRun:
    def __init__(self, source: Source, profile: Profile, settings: Settings, steps: int | None) -> None:
        assert profile.script and profile.steps
        self._source, self._profile, self._known, self._settings = source, profile, profile.script, settings
        self._stated, self._steps = steps, steps or profile.steps
        self.processes = int(os.environ.get("WORLD_SIZE", "1"))
        self._say = say if os.environ.get("RANK", "0") == "0" else lambda _: None
        self._ordinals = count()
        self._stand_ins: list[StandIn] = []
        self._framework: Framework | None = None
        self._loaders = Loaders(lambda _: None, lambda: None)
        self._batches: Batches | None = None
        self._counting = ExitStack()
        self._has_stepped = self._is_stepping = False

    def install(self, *, counts_examples: bool) -> None:
        if self._known.needs_group and "RANK" not in os.environ:
            be_a_group_of_one()
        on_each_optimizer(self._adopt)
        watch_frameworks(self._on_framework)
        if not changes_nothing(self._settings, self._profile):
            for name in ("spawn", "start_processes"):
                wrap(torch.multiprocessing, name, self._spawn)
        if counts_examples:  # for the first step alone
            self._batches = Batches(self._loaders)
            self._counting.callback(self._batches.stop)
            self._counting.callback(self._loaders.watch())
            self._counting.callback(wrap(torch.Tensor, "backward", self._backward))

    def _adopt(self, optimizer: Optimizer) -> None:
        host = host_for(optimizer, next(self._ordinals), self._profile)
        if host and not changes_nothing(self._settings, self._profile):
            steps = self._profile.steps if self._settings.is_baseline else self._steps
            self._stand_ins.append(stand_in(optimizer, host, self._settings, self._profile, steps or 1))
            put_in_place(self._stand_ins[-1], self._known)
        replace_step(optimizer, partial(self._step, host is not None), keeps_scaling=True)

    def _step(self, is_probed: bool, original: Step, closure: Closure) -> Any:
        if self._is_stepping or (self._has_stepped and is_probed):
            return self._within_step(original, closure)
        if not is_probed and not changes_nothing(self._settings, self._profile):
            raise InputError(
                f"{self._source.name}'s optimizer has other parameters than the one that was probed. "
                "Run `optadvisor recommend` again on the script as it is now."
            )
        if closure is None:
            self._before_first_update()
            return self._within_step(original, None)

        def then_settle() -> Any:
            loss = closure()
            self._before_first_update()
            return loss

        return self._within_step(original, then_settle)

    def _within_step(self, original: Step, closure: Closure) -> Any:
        was_stepping, self._is_stepping = self._is_stepping, True
        try:
            return original(closure) if closure else original()
        finally:
            self._is_stepping = was_stepping

    def _backward(self, original: Callable[..., None], *given: Any, **named: Any) -> None:
        assert self._batches
        self._batches.note_backward()
        original(*given, **named)

    def _before_first_update(self) -> None:
        if self._has_stepped:
            return
        self._has_stepped = True
        self._counting.close()
        sizes, probed = self._batches.sizes if self._batches else [], self._known.examples_a_step
        examples = sum(size or 0 for size in sizes) * self.processes
        if sizes and (examples != probed if examples and probed else self.processes > 1):
            now = (
                f"{examples:,} examples, where the probes took {probed:,}"
                if examples and probed
                else "more examples"
            )
            self._say(
                f"The effective batch differs from the probed one: a step takes {now}. "
                "The best rate depends on it, so give the script a batch size that makes them equal, or race again."
            )
        if (steps := self._stated or self._seen_length(len(sizes)) or self._steps) != self._steps:
            self._say(f"This run has {steps:,} steps, where the probed one had {self._steps:,}.")
            self._steps = steps
        for standing in self._stand_ins:
            if isinstance(standing, Replaced):
                standing.last_for(self._steps)

    def _seen_length(self, passes: int) -> int | None:
        """Several processes share out an epoch's batches, so a run of as many epochs has fewer steps."""
        if self._framework and self._framework.steps and not (self._source.steps or self._source.epochs):
            return self._framework.steps
        per_epoch, loader = self._profile.steps_per_epoch, self._loaders.last
        if self._framework and self._source.epochs and self._framework.steps_per_epoch:
            return round(self._source.epochs * self._framework.steps_per_epoch)
        if (
            self._source.epochs
            and per_epoch
            and passes
            and loader is not None
            and hasattr(loader.dataset, "__len__")
        ):
            now = math.ceil(len(loader) / passes)
            return round(self._source.epochs * now) if abs(now - per_epoch) > SLACK * per_epoch else None
        return None

    def _on_framework(self, framework: Framework) -> None:
        if framework.processes > self.processes and not changes_nothing(self._settings, self._profile):
            raise InputError(USE_TORCHRUN)
        self._framework = framework

    def _spawn(
        self, _: object, fn: Callable[..., Any], args: Any = (), nprocs: int = 1, *__: Any, **___: Any
    ) -> None:
        if nprocs > 1:
            raise InputError(USE_TORCHRUN)
        fn(0, *args)

    def check_length(self) -> None:
        taken = max((each.taken for each in self._stand_ins if isinstance(each, Replaced)), default=0)
        if taken and abs(taken - self._steps) > SLACK * self._steps:
            self._say(
                f"The script has taken {taken:,} steps of a schedule for {self._steps:,}. "
                f"If that is its whole run, train with --steps {taken}."
            )
