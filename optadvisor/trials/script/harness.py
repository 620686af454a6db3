"""Following the user's program through its steps, from inside its own process."""

import hashlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from optadvisor import isolation
from optadvisor.errors import InputError
from optadvisor.targets.script import printed
from optadvisor.targets.script.coasting import Coasting
from optadvisor.targets.script.facts import Understanding
from optadvisor.targets.script.frameworks import Framework, watch_frameworks
from optadvisor.targets.script.hooks import wrap
from optadvisor.targets.script.loaders import Loader, Loaders
from optadvisor.targets.script.losses import EvaluationLosses
from optadvisor.targets.script.program import be_a_group_of_one, run_script
from optadvisor.targets.script.seeds import Seeds
from optadvisor.targets.shipping import code_path
from optadvisor.targets.source import Objects, Source
from optadvisor.trials.losses import SECONDS_BETWEEN_NOTES
from optadvisor.trials.script.objects import train_objects
from optadvisor.trials.script.processes import Channel
from optadvisor.trials.script.stand_in import Closure, Step, on_each_optimizer, replace_step, weights_of

ONE_PROCESS = (
    "starts several processes of its own, which cannot be followed. Give it the arguments for one process. "
    "The advice can still be used on several, by `torchrun -m optadvisor train`."
)


class NeedsCare:
    """An answer: the script failed on frozen steps that were not computed, so it is to be run with them."""


class Harness(ABC):
    def __init__(self, origin: Source | Objects, seed: int, known: Understanding, channel: Channel) -> None:
        self.origin, self.known, self.channel = origin, known, channel
        self.source = origin.source if isinstance(origin, Objects) else origin
        self.seeds = Seeds(seed, known.initial_draws)
        self.loaders = Loaders(self._on_epoch, self.pulse)
        self.optimizers: list[Optimizer] = []
        self.framework: Framework | None = None
        self.is_ready = False
        self.steps = 0  # frozen ones too
        self.losses: list[Tensor] = []  # of the backward passes since the last step
        self.coasting: Coasting | None = None
        self.frozen_passes = 0
        self.has_evaluated = False  # since the weights were frozen
        self._evaluation: tuple[EvaluationLosses, ExitStack] | None = None
        self._is_stepping = self._is_in_backward = False
        self._scaled: tuple[Tensor, Tensor] | None = None
        self._noted_at = time.monotonic()

    # What a survey and a probe make of it.

    @abstractmethod
    def on_ready(self) -> None:
        """It has started up, and is about to train."""

    @abstractmethod
    def update(self, optimizer: Optimizer, original: Step, closure: Closure) -> Any: ...

    @abstractmethod
    def on_step(self, loss: Tensor) -> None: ...

    @abstractmethod
    def on_frozen_pass(self, loss: Tensor, *, was_computed: bool) -> None: ...

    @abstractmethod
    def on_line(self, line: str, is_bar: bool) -> None: ...

    @abstractmethod
    def on_evaluation_loss(self, loss: float) -> None: ...

    @abstractmethod
    def on_framework_batch(self, *, is_last: bool) -> None: ...

    @abstractmethod
    def on_end(self, error: BaseException | None) -> NoReturn: ...

    @property
    @abstractmethod
    def watches_losses(self) -> bool: ...

    @abstractmethod
    def on_epoch(self, loader: Loader) -> None: ...

    def on_optimizer(self, optimizer: Optimizer) -> None:  # noqa: B027
        """It has built one."""

    def on_pass(self, loss: Tensor) -> None:  # noqa: B027
        """A real backward pass is about to run."""

    def on_model_call(self, trains: bool) -> None:
        """Once the weights are frozen."""
        self.pulse()
        self.has_evaluated |= not trains
        if trains:
            self._end_evaluation(counts=True)
        elif self.watches_losses and not self._evaluation and not self.loaders.evaluates_training_data:
            stack = ExitStack()
            self._evaluation = stack.enter_context(EvaluationLosses()), stack

    def progress(self) -> object:
        return None

    # Running it.

    def run(self) -> NoReturn:
        self._install()
        ending: BaseException | None = None
        try:
            if isinstance(self.origin, Objects):
                train_objects(self.origin)
            else:
                run_script(self.origin)
        except SystemExit as error:
            ending = error if error.code else None
        except BaseException as error:
            ending = error
        self._end_evaluation(counts=ending is None)
        if why := isolation.explain(ending):
            self.channel.finish(InputError(why))
        self.on_end(ending)

    def finish(self, value: object) -> NoReturn:
        why = isolation.explain(None)
        self.channel.finish(InputError(why) if why else value)

    def refuse(self, cause: str) -> NoReturn:
        self.finish(InputError(f"{self.source.name} {cause}{self.channel.last_lines()}"))

    def freeze(self, *, remembers: bool) -> None:
        self.coasting = Coasting(self.loaders, self.on_model_call, remembers=remembers)
        self.loaders.replays = remembers

    @property
    def may_have_a_score(self) -> bool:
        """Whether what it prints now can be about the frozen weights."""
        return self.coasting is not None and (self.has_evaluated or self.coasting.has_unexplained_calls)

    def pulse(self) -> None:
        if time.monotonic() - self._noted_at > SECONDS_BETWEEN_NOTES and self.channel.is_ours:
            self._noted_at = time.monotonic()
            self.channel.note(self.progress())

    def code_digest(self, files: Iterable[str]) -> str:
        paths = (code_path(self.source.path).parent / file for file in files)
        return hashlib.sha256(b"".join(path.read_bytes() for path in paths if path.is_file())).hexdigest()[
            :16
        ]

    def _install(self) -> None:
        printed.listen(lambda line, is_bar: self.on_line(line, is_bar) if self.channel.is_ours else None)
        self.seeds.start()
        self.loaders.watch()
        if self.known.needs_group:
            be_a_group_of_one()
        torch.compiler.set_stance("force_eager")  # each probe would pay to compile again
        self.set_threads, torch.set_num_threads = torch.set_num_threads, lambda nthreads: None
        on_each_optimizer(self._adopt)
        watch_frameworks(self._on_framework)
        self._stop_awaiting_forward = wrap(nn.Module, "__call__", self._await_forward)
        wrap(Tensor, "backward", self._backward)
        wrap(torch.autograd, "backward", self._backward)
        wrap(torch.amp.GradScaler, "scale", self._scale)
        wrap(torch.amp.GradScaler, "update", self._after_scaler)
        for name in ("spawn", "start_processes"):
            wrap(torch.multiprocessing, name, self._spawn)

    def _adopt(self, optimizer: Optimizer) -> None:
        self.optimizers.append(optimizer)
        replace_step(optimizer, partial(self._step, optimizer))
        self.on_optimizer(optimizer)

    def _become_ready(self) -> None:
        if not self.is_ready and self.channel.is_ours and (self.optimizers or self.framework):
            self.is_ready = True
            self._stop_awaiting_forward()
            self.seeds.begin_training()
            self.on_ready()

    def _await_forward(
        self, original: Callable[..., Any], module: nn.Module, *given: Any, **named: Any
    ) -> Any:
        if self.optimizers and torch.is_grad_enabled() and next(module.parameters(), None) is not None:
            self._become_ready()
            return module(*given, **named) if self.is_ready else original(module, *given, **named)
        return original(module, *given, **named)

    def _on_epoch(self, loader: Loader) -> None:
        if torch.is_grad_enabled():
            self._become_ready()
        if self.is_ready:
            self.seeds.mix([loader.generator, getattr(loader.sampler, "generator", None)])
        self.on_epoch(loader)

    def _on_framework(self, framework: Framework) -> None:
        if self.steps:
            return
        if framework.processes > 1:
            self.refuse(ONE_PROCESS)
        self.framework = framework
        framework.call_back(
            partial(self.on_framework_batch, is_last=False), partial(self.on_framework_batch, is_last=True)
        )
        for optimizer in framework.given_optimizers():
            if optimizer not in self.optimizers:
                self._adopt(optimizer)
        self._become_ready()

    def _spawn(
        self, _: object, fn: Callable[..., Any], args: Any = (), nprocs: int = 1, *__: Any, **___: Any
    ) -> None:
        if nprocs > 1:
            self.refuse(ONE_PROCESS)
        fn(0, *args)

    def _scale(self, original: Callable[..., Any], scaler: Any, outputs: Any) -> Any:
        scaled = original(scaler, outputs)
        self._scaled = (scaled, outputs) if scaler.is_enabled() else None
        return scaled

    @property
    def scales_loss(self) -> bool:
        return self._scaled is not None

    def _after_scaler(self, original: Callable[..., Any], *given: Any, **named: Any) -> None:
        original(*given, **named)
        if self.losses and self.scales_loss:  # it overflowed, and the script counts the step that was skipped
            self._end_step()

    def _backward(self, original: Callable[..., Any], tensors: Any, *given: Any, **named: Any) -> None:
        if self._is_in_backward or not self.optimizers:  # as under activation checkpointing, or in its set-up
            return original(tensors, *given, **named)
        self._is_in_backward = True
        try:
            self._become_ready()
            self._end_evaluation(counts=False)  # a teacher's pass, in the middle of a step
            self.loaders.note_backward()
            loss = self._scaled[1] if self._scaled and self._scaled[0] is tensors else tensors
            whole = loss if isinstance(loss, Tensor) else loss[0]
            loss = whole.detach()
            self.losses.append(loss.sum() if loss.dim() else loss.clone())
            if not self.coasting:
                self.on_pass(whole)
                return original(tensors, *given, **named)
            self.frozen_passes += 1
            self.on_frozen_pass(self.losses[-1], was_computed=self.coasting.note_backward())
            if self.known.careful:
                return original(tensors, *given, **named)
            return self.coasting.give_zero_gradients(w for each in self.optimizers for w in weights_of(each))
        finally:
            self._is_in_backward = False

    def _step(self, optimizer: Optimizer, original: Step, closure: Closure) -> Any:
        if self._is_stepping:  # an optimizer within another
            return original(closure) if closure else original()
        passes: list[int] = []

        def counted() -> Any:
            assert closure
            loss = closure()
            passes.append(len(self.losses))
            return loss

        self._is_stepping = True
        try:
            self._become_ready()
            result = self.update(optimizer, original, counted if closure else None)
        finally:
            self._is_stepping = False
        del self.losses[passes[0] if passes else len(self.losses) :]  # a line search's later tries
        if self.losses:  # and not a second optimizer's share of the same step
            self._end_step()
        return result

    def _end_step(self) -> None:
        loss = self.losses[0] if len(self.losses) == 1 else torch.stack(self.losses).sum()
        self.steps += 1
        self.on_step(loss)
        self.losses = []
        self.pulse()

    def _end_evaluation(self, *, counts: bool) -> None:
        if self._evaluation:
            (losses, stack), self._evaluation = self._evaluation, None
            stack.close()
            if counts and (mean := losses.mean) is not None:
                self.on_evaluation_loss(mean)


def skipped(closure: Closure) -> Any:
    """A step that moves nothing."""
    with torch.enable_grad():
        return closure() if closure else None
