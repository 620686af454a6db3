"""A `Trainer` or a `LightningModule` that was given in Python: training it, and putting advice into it."""

import math
from functools import partial
from typing import Any

from torch.optim import Optimizer

from optadvisor.errors import InputError
from optadvisor.targets.profile import Profile
from optadvisor.targets.script.frameworks import lightning_package
from optadvisor.targets.source import Objects, kind_of
from optadvisor.trials.candidate import build_candidate
from optadvisor.trials.script.in_place import put_in_place
from optadvisor.trials.script.stand_in import (
    average_for_evaluation,
    changes_nothing,
    host_for,
    on_each_optimizer,
    stand_in,
)
from optadvisor.trials.values import Settings

LIGHTNINGS_UNSET_EPOCHS = 1000


def train_objects(objects: Objects) -> None:
    """In a probe's own process, so the caller's objects are not the ones that change."""
    source, given = objects.source, dict(objects.names)
    target = given.pop("target")
    if source.kind == "trainer":
        if not type(target.accelerator.state)._shared_state:  # which stays behind when a Trainer is pickled
            target.create_accelerator_and_postprocess()
        if source.steps or source.epochs:
            target.args.max_steps, target.args.num_train_epochs = source.steps or -1, source.epochs or 1
        for callback in list(target.callback_handler.callbacks):
            if type(callback).__name__ == "NotebookProgressCallback":  # which would draw each probe
                target.remove_callback(callback)
        target.train()
        return
    trainer = given.pop("trainer", None) or lightning_package(target).Trainer(
        devices=1, logger=False, enable_checkpointing=False, enable_progress_bar=False
    )
    if source.steps or source.epochs:
        trainer.fit_loop.epoch_loop.max_steps = source.steps or -1
        trainer.fit_loop.max_epochs = math.ceil(source.epochs or -1)
    trainer.fit(target, **given)


def apply(target: Any, settings: Settings, profile: Profile) -> None:
    kind = kind_of(target)
    if kind is None:
        raise InputError(
            f"Advice is applied to a Trainer or a LightningModule, not to a {type(target).__name__}."
        )
    if settings.is_baseline and not profile.script:
        raise InputError("This advice keeps the set-up of a model file, so there is nothing to put in place.")
    try:
        (_apply_to_trainer if kind == "trainer" else _apply_to_module)(target, settings, profile)
    except ValueError as error:  # its parameters are not the probed ones
        raise InputError(str(error)) from error


def _candidate(settings: Settings, profile: Profile, model: Any, steps: int) -> tuple[Optimizer, Any]:
    optimizer, schedule = build_candidate(settings, profile, model, steps)
    if profile.candidate(settings.optimizer).capabilities.averages_weights:
        average_for_evaluation(optimizer)
    return optimizer, schedule


def _stand_in_for(
    optimizer: Optimizer, ordinal: int, settings: Settings, profile: Profile, steps: int
) -> None:
    assert profile.script and profile.steps
    if (host := host_for(optimizer, ordinal, profile)) is None:
        raise InputError("This optimizer has other parameters than the one that was probed.")
    steps = profile.steps if settings.is_baseline else steps
    put_in_place(stand_in(optimizer, host, settings, profile, steps), profile.script)


def _apply_to_trainer(trainer: Any, settings: Settings, profile: Profile) -> None:
    if trainer.model_init is not None and not changes_nothing(settings, profile):
        raise InputError(
            "With model_init, Trainer drops its optimizer when it trains. Give it a model instead."
        )
    own = vars(trainer).setdefault("_unadvised", (trainer.optimizer, trainer.lr_scheduler))
    if settings.is_baseline:
        trainer.optimizer, trainer.lr_scheduler = own
        if own[0] is not None or not changes_nothing(settings, profile):
            trainer.create_optimizer()
            _stand_in_for(getattr(trainer.optimizer, "optimizer", trainer.optimizer), 0, settings, profile, 0)
        return
    steps = trainer.args.max_steps
    if steps <= 0:
        per_epoch = math.ceil(len(trainer.get_train_dataloader()) / trainer.args.gradient_accumulation_steps)
        steps = math.ceil(trainer.args.num_train_epochs * per_epoch)
    trainer.optimizer, trainer.lr_scheduler = _candidate(settings, profile, trainer.model, steps)
    trainer._created_lr_scheduler = False  # or it would build its own again


def _apply_to_module(module: Any, settings: Settings, profile: Profile) -> None:
    vars(module).pop("configure_optimizers", None)
    if not changes_nothing(settings, profile):
        module.configure_optimizers = partial(_configure_optimizers, module, settings, profile)


def _configure_optimizers(module: Any, settings: Settings, profile: Profile) -> Any:
    assert profile.steps
    trainer, steps = module._trainer, profile.steps
    if trainer and (trainer.max_steps != -1 or trainer.max_epochs not in (None, -1, LIGHTNINGS_UNSET_EPOCHS)):
        steps = max(0, int(trainer.estimated_stepping_batches)) or steps
    if not settings.is_baseline and module.automatic_optimization:
        optimizer, schedule = _candidate(settings, profile, module, steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
    # It steps its optimizers and schedulers itself, or is to keep them, so it gets the ones that it expects.
    built: list[Optimizer] = []
    stop_watching = on_each_optimizer(built.append)
    try:
        configured = type(module).configure_optimizers(module)
    finally:
        stop_watching()
    for ordinal, optimizer in enumerate(built):
        _stand_in_for(optimizer, ordinal, settings, profile, steps)
    return configured
