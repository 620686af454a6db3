"""A long run: a pixel's colour from Fourier features of its place, in scikit-learn's photograph of a flower."""

import _data
import torch
from sklearn.datasets import load_sample_image
from torch import nn

STEPS = 25_000
_colours = torch.tensor(load_sample_image("flower.jpg")[::2, ::2] / 128 - 1, dtype=torch.float32)
_places = torch.cartesian_prod(*(torch.linspace(-1, 1, side) for side in _colours.shape[:2]))
_angles = _places @ (5 * torch.randn(2, 8, generator=_data.generator()))
train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    *_data.split(
        (torch.cat([_angles.sin(), _angles.cos()], 1), _colours.flatten(0, 1)), 48_000, 1_536, 16_000
    ),
    24,
)


def make_model():
    return nn.Sequential(nn.Linear(16, 20), nn.ReLU(), nn.Linear(20, 20), nn.ReLU(), nn.Linear(20, 3))


def compute_loss(model, batch):
    place, colour = batch
    return nn.functional.mse_loss(model(place), colour)
