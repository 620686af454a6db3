"""Hugging Face's `Trainer` and Lightning, which are asked directly for their length, schedule and score."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, Literal

import torch
import wrapt
from torch import nn
from torch.optim import Optimizer

from optadvisor.targets.script.hooks import wrap

LIGHTNING_PACKAGES = ("lightning.pytorch", "pytorch_lightning")


class Framework(ABC):
    """A trainer whose training has been called for."""

    kind: ClassVar[Literal["trainer", "lightning"]]
    name: ClassVar[str]

    def __init__(self, trainer: Any) -> None:
        self.trainer = trainer

    @property
    @abstractmethod
    def model(self) -> nn.Module: ...

    @property
    @abstractmethod
    def processes(self) -> int: ...

    @property
    @abstractmethod
    def steps(self) -> int | None:
        """The run's length, once training has begun, if the user has set one."""

    @property
    @abstractmethod
    def steps_per_epoch(self) -> int | None: ...

    @abstractmethod
    def schedulers(self) -> list[tuple[Any, int | None]]:
        """Each with the updates between two of its steps."""

    @abstractmethod
    def metrics(self) -> dict[str, float]:
        """Run its own validation now."""

    @abstractmethod
    def stop(self) -> None:
        """End the training, and let the script go on."""

    @abstractmethod
    def call_back(self, after_batch: Callable[[], None], at_end: Callable[[], None]) -> None: ...

    def given_optimizers(self) -> list[Optimizer]:
        return []


def _numbers(metrics: Mapping[str, Any]) -> dict[str, float]:
    numbers = {}
    for name, value in metrics.items():
        with suppress(TypeError, ValueError, RuntimeError):  # such as a score for each class
            numbers[name] = float(value)
    return numbers


class HuggingFace(Framework):
    kind, name = "trainer", "Trainer"

    @property
    def model(self) -> nn.Module:
        return self.trainer.model

    @property
    def processes(self) -> int:
        return self.trainer.args.world_size

    @property
    def steps(self) -> int | None:
        return self.trainer.state.max_steps

    @property
    def steps_per_epoch(self) -> int | None:
        try:
            batches = len(self.trainer.callback_handler.train_dataloader)
        except TypeError:  # a stream
            return None
        return math.ceil(batches / self.trainer.args.gradient_accumulation_steps)

    def schedulers(self) -> list[tuple[Any, int | None]]:
        scheduler = self.trainer.lr_scheduler
        return [(getattr(scheduler, "scheduler", scheduler), 1)]

    def metrics(self) -> dict[str, float]:
        if self.trainer.eval_dataset is None:
            return {}
        measured = _numbers(self.trainer.evaluate()).items()
        asides = ("runtime", "per_second", "preparation_time", "epoch")
        return {name: value for name, value in measured if not name.endswith(asides)}

    def stop(self) -> None:
        self.trainer.control.should_training_stop = True

    def call_back(self, after_batch: Callable[[], None], at_end: Callable[[], None]) -> None:
        hooks = {"on_step_end": lambda *_, **__: after_batch(), "on_train_end": lambda *_, **__: at_end()}
        self.trainer.add_callback(type("Probe", (sys.modules["transformers"].TrainerCallback,), hooks))

    def given_optimizers(self) -> list[Optimizer]:
        given = self.trainer.optimizer
        return [] if given is None else [getattr(given, "optimizer", given)]


class Lightning(Framework):
    kind, name = "lightning", "Lightning"

    def __init__(self, trainer: Any) -> None:
        super().__init__(trainer)
        # Left unset, Lightning takes a thousand epochs to mean "until stopped".
        self._has_length = trainer.max_epochs not in (None, -1) or trainer.max_steps != -1

    @property
    def model(self) -> nn.Module:
        return self.trainer.lightning_module

    @property
    def processes(self) -> int:
        return self.trainer.world_size

    @property
    def steps(self) -> int | None:
        steps = self.trainer.estimated_stepping_batches
        return int(steps) if self._has_length and 0 < steps < math.inf else None

    @property
    def steps_per_epoch(self) -> int | None:
        batches = self.trainer.num_training_batches
        return math.ceil(batches / self.trainer.accumulate_grad_batches) if batches < math.inf else None

    def schedulers(self) -> list[tuple[Any, int | None]]:
        lengths = {"step": 1, "epoch": self.steps_per_epoch}
        is_automatic = self.trainer.lightning_module.automatic_optimization
        return [
            (
                each.scheduler,
                (is_automatic and (length := lengths[each.interval]) and length * each.frequency) or None,
            )
            for each in self.trainer.lr_scheduler_configs
        ]

    def metrics(self) -> dict[str, float]:
        if not self.trainer.enable_validation:
            return {}
        # Not `trainer.validate`, which sets the data module up again, and so may split the data anew.
        logs = self.trainer._logger_connector
        self.trainer.validating, was_first = True, logs._first_loop_iter
        with torch.no_grad():
            logged = self.trainer.fit_loop.epoch_loop.val_loop.run()
        self.trainer.training, logs._first_loop_iter = True, was_first
        return _numbers({name: value for each in logged for name, value in each.items()})

    def stop(self) -> None:
        self.trainer.fit_loop.min_epochs = self.trainer.fit_loop.epoch_loop.min_steps = 0
        self.trainer.should_stop = True

    def call_back(self, after_batch: Callable[[], None], at_end: Callable[[], None]) -> None:
        hooks = {"on_train_batch_end": lambda *_: after_batch(), "on_train_end": lambda *_: at_end()}
        self.trainer.callbacks.append(type("Probe", (lightning_package(self.trainer).Callback,), hooks)())


def lightning_package(made_of_it: object) -> Any:
    """The same library is published under two names, whose classes do not mix."""
    modules = [kind.__module__ for kind in type(made_of_it).__mro__]
    return next(
        sys.modules[name] for name in LIGHTNING_PACKAGES if any(each.startswith(name) for each in modules)
    )


def watch_frameworks(on_training: Callable[[Framework], None]) -> None:
    """Whenever they are imported."""

    def begin(
        kind: type[Framework], original: Callable[..., Any], trainer: Any, *given: Any, **named: Any
    ) -> Any:
        on_training(kind(trainer))
        return original(trainer, *given, **named)

    def patch(kind: type[Framework], method: str, module: Any) -> None:
        wrap(module.Trainer, method, partial(begin, kind))

    wrapt.register_post_import_hook(partial(patch, HuggingFace, "train"), "transformers.trainer")
    for package in LIGHTNING_PACKAGES:
        wrapt.register_post_import_hook(partial(patch, Lightning, "fit"), f"{package}.trainer.trainer")
