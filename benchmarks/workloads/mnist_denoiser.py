"""A stochastic loss: a convolutional denoiser of MNIST at a random level of noise, as in a diffusion model."""

import _data
import torch
from torch import nn

STEPS = 400
train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    *_data.split(_data.mnist()[:1], 2_500, 512, 1_900), 8
)


def make_model():
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 4, 2, 1), nn.GroupNorm(4, 16), nn.SiLU()),
        *(nn.Conv2d(16, 16, 3, 1, 1), nn.GroupNorm(4, 16), nn.SiLU()),
        *(nn.Conv2d(16, 4, 3, 1, 1), nn.PixelShuffle(2)),
    )


def compute_loss(model, batch):
    (images,) = batch
    noise = torch.rand(len(images), 1, 1, 1) * torch.randn(images.shape)
    return nn.functional.mse_loss(model(images + noise), images)
