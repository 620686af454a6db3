"""A small convolutional net on CIFAR-10, which a laptop's CPU can probe in minutes."""

from collections.abc import Iterable

import _cifar
from torch import Tensor, nn

BATCH_SIZE = 64
STEPS = 1500
DATA = _cifar.data_folder()


def _block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


def make_model() -> nn.Module:
    return nn.Sequential(
        _block(3, 16), _block(16, 32), _block(32, 64), nn.Flatten(), nn.Linear(64 * 4 * 4, 10)
    )


def train_dataloader() -> Iterable[list[Tensor]]:
    return _cifar.loader(DATA, train=True, batch_size=BATCH_SIZE)


def val_dataloader() -> Iterable[list[Tensor]]:
    return _cifar.loader(DATA, train=False, batch_size=BATCH_SIZE)


def compute_loss(model: nn.Module, batch: list[Tensor]) -> Tensor:
    images, labels = batch
    return nn.functional.cross_entropy(model(_cifar.normalised(images)), labels)
