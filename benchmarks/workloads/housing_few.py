"""Tabular, and overfits: standardised California housing, with only 1,200 rows to learn from."""

import _data
from torch import nn

STEPS = 2400
_features, _prices = _data.housing()
_features[:, 3:7] = _features[:, 3:7].log()
_features[:, :8] = (_features[:, :8] - _features[:, :8].mean(0)) / _features[:, :8].std(0)
train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    *_data.split((_features, _prices - 2), 1_200, 4_096, 4_096), 64
)


def make_model():
    hidden = [layer for _ in range(2) for layer in (nn.Linear(64, 64), nn.GELU())]
    return nn.Sequential(nn.Linear(13, 64), nn.GELU(), *hidden, nn.Linear(64, 1))


def compute_loss(model, batch):
    features, price = batch
    return nn.functional.mse_loss(model(features), price)
