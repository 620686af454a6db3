"""Overfits by learning wrong labels, and is scored by accuracy: MNIST with 40% of its training labels drawn anew."""

import _data
import torch
from torch import nn

STEPS = 1200
MAXIMIZE = True
(_images, _labels), *_held_out = _data.split(_data.mnist(), 2_000, 1_000, 2_000)
_labels[:800] = torch.randint(10, (800,), generator=_data.generator())
train_dataloader, val_dataloader, test_dataloader = _data.loaders((_images, _labels), *_held_out, 64)


def make_model():
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(196, 48),
        nn.LayerNorm(48),
        nn.ReLU(),
        nn.Linear(48, 48),
        nn.ReLU(),
        nn.Linear(48, 10),
    )


compute_loss, evaluate = _data.classification_loss, _data.accuracy
