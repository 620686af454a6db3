"""A long run: a synthetic Lorenz system's state half a time unit ahead, from a noisy reading of it."""

import _data
import torch
from scipy.integrate import odeint
from torch import nn

STEPS = 25_000


def _readings():
    def flow(state, _):
        x, y, z = state
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    path = torch.tensor(odeint(flow, (1, 1, 20), torch.arange(80_000).double() / 20)).float()
    path = (path - path.mean(0)) / path.std(0)
    return path[:-10] + 0.01 * torch.randn(len(path) - 10, 3), path[10:]


train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    *_data.split(_data.cached("lorenz", _readings), 60_000, 1_024, 16_000), 16
)


def make_model():
    return nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 3))


def compute_loss(model, batch):
    now, later = batch
    return nn.functional.l1_loss(model(now), later)
