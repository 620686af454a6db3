"""The survey's CIFAR-10 set-up: torchvision's ResNet-18, 100 epochs at batch size 128. It wants a GPU."""

from collections.abc import Iterable

import _cifar
import torch
from torch import Tensor, nn
from torchvision.models import resnet18

BATCH_SIZE = 128
STEPS = 100 * 391  # 100 epochs of 50,000 images
MAXIMIZE = True
DATA = _cifar.data_folder()


def make_model() -> nn.Module:
    model: nn.Module = resnet18(num_classes=10)
    return model


def train_dataloader() -> Iterable[list[Tensor]]:
    return _cifar.loader(DATA, train=True, batch_size=BATCH_SIZE)


def val_dataloader() -> Iterable[list[Tensor]]:
    return _cifar.loader(DATA, train=False, batch_size=BATCH_SIZE)


def compute_loss(model: nn.Module, batch: list[Tensor]) -> Tensor:
    images, labels = batch
    images = _cifar.flipped_and_cropped(images) if model.training else images
    return nn.functional.cross_entropy(model(_cifar.normalised(images)), labels)


def evaluate(model: nn.Module, batches: Iterable[list[Tensor]]) -> float:
    hits = [model(_cifar.normalised(images)).argmax(1) == labels for images, labels in batches]
    return torch.cat(hits).float().mean().item()
