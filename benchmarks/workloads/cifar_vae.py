"""Reconstruction under a stochastic loss: a VAE on grey CIFAR-10 images at 8×8."""

import _data
import torch
from torch import nn

STEPS = 1600
_grey = _data.cifar(True, 8)[0].mean(1).flatten(1)
train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    *_data.split((_grey,), 45_000, 4_096, 904), 64
)


def make_model():
    return nn.ModuleDict(
        {
            "encoder": nn.Sequential(nn.Linear(64, 48), nn.SiLU(), nn.Linear(48, 2 * 24)),
            "decoder": nn.Sequential(nn.Linear(24, 48), nn.SiLU(), nn.Linear(48, 64)),
        }
    )


def compute_loss(model, batch):
    (pixels,) = batch
    mean, log_variance = model["encoder"](pixels).chunk(2, 1)
    code = mean + torch.randn(mean.shape) * (log_variance / 2).exp()
    divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum(1) / 2
    return (50 * (model["decoder"](code) - pixels).square().sum(1) + divergence).mean()
