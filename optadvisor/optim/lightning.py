"""What exports need from Lightning, which they do not import."""

import functools
import math
import sys
from typing import Any


def trainer_steps(module: Any, otherwise: int) -> int:
    """The updates that the module's trainer will make, where it has one that knows."""
    trainer = getattr(module, "_trainer", None)  # `module.trainer` raises where there is none
    steps = trainer.estimated_stepping_batches if trainer else 0
    return int(steps) if 0 < steps < math.inf else otherwise


def use_averaged_weights(module: Any) -> None:
    """Have the module's trainer validate, save and end on the average that its optimizer keeps."""
    trainer = getattr(module, "_trainer", None)
    if trainer is None or hasattr(trainer.save_checkpoint, "saves_average"):
        return
    # Lightning comes under two names, and each takes only its own callbacks.
    packages = (base.__module__.partition(".trainer.")[0] for base in type(trainer).__mro__)
    package = next(name for name in packages if name in ("lightning.pytorch", "pytorch_lightning"))

    def switch(mode: str) -> None:
        for optimizer in trainer.optimizers:
            getattr(optimizer, mode, lambda: None)()

    class AveragedWeights(sys.modules[package].Callback):  # type: ignore[misc]
        def on_train_batch_start(self, *_: Any) -> None:
            switch("train")

        def on_validation_start(self, *_: Any) -> None:
            switch("eval")

        on_train_end = on_exception = on_validation_start

    # No callback runs before a checkpoint takes the weights.
    @functools.wraps(save := trainer.save_checkpoint)
    def save_average(*arguments: Any, **options: Any) -> None:
        switch("eval")
        save(*arguments, **options)

    save_average.saves_average = True  # type: ignore[attr-defined]
    trainer.save_checkpoint = save_average
    trainer.callbacks.insert(0, AveragedWeights())
