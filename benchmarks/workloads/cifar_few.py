"""Images as a table, and overfits: a perceptron on 3,000 CIFAR-10 images at 8×8."""

import _data
from torch import nn

STEPS = 2000
train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    *_data.split(_data.cifar(False, 8), 3_000, 4_096, 2_904), 64
)


def make_model():
    return nn.Sequential(
        nn.Flatten(), nn.Linear(192, 64), nn.ReLU(), nn.Linear(64, 48), nn.ReLU(), nn.Linear(48, 10)
    )


def compute_loss(model, batch):
    images, labels = batch
    return nn.functional.cross_entropy(model(images), labels)
