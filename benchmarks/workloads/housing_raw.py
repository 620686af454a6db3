"""Raw scales: California house prices from features that were never standardised."""

import _data
from torch import nn

STEPS = 1600
train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    *_data.split(_data.housing(), 16_000, 2_320, 2_320), 64
)


def make_model():
    return nn.Sequential(nn.Linear(13, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1))


def compute_loss(model, batch):
    features, price = batch
    return nn.functional.smooth_l1_loss(model(features), price)
