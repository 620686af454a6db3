"""Convolution: CIFAR-10 at 16×16, with BatchNorm."""

import _data
from torch import nn

STEPS = 1200
train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    _data.cifar(True, 16), *_data.split(_data.cifar(False, 16), 0, 5_000, 5_000)[1:], 32
)


def make_model():
    layers = []
    for inputs, outputs in ((3, 16), (16, 24), (24, 32)):
        layers += [nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 2 * 2, 10))


def compute_loss(model, batch):
    images, labels = batch
    return nn.functional.cross_entropy(model(images), labels)
