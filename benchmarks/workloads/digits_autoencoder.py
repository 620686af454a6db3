"""Reconstruction: scikit-learn's digits through a bottleneck of eight."""

import _data
import torch
from sklearn.datasets import load_digits
from torch import nn

STEPS = 1600
_pixels = torch.tensor(load_digits().data / 16, dtype=torch.float32)
train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    *_data.split((_pixels,), 1_297, 250, 250), 32
)


def make_model():
    encoder = (nn.Linear(64, 48), nn.Tanh(), nn.Linear(48, 8))
    return nn.Sequential(*encoder, nn.Linear(8, 48), nn.Tanh(), nn.Linear(48, 64), nn.Sigmoid())


def compute_loss(model, batch):
    (pixels,) = batch
    return nn.functional.mse_loss(model(pixels), pixels)
