"""Matrix factorisation, and overfits hard: synthetic ratings of rank six, with a long tail of rare items."""

import _data
import torch
from torch import nn

STEPS = 1500
USERS, ITEMS, RATINGS, WIDTH = 300, 400, 28_000, 32


def _ratings():
    random = _data.generator()
    tastes, traits = (torch.randn(count, 6, generator=random) for count in (USERS, ITEMS))
    popularity = torch.arange(1, ITEMS + 1) ** -0.7
    cells = torch.multinomial(popularity.repeat(USERS), RATINGS, generator=random)
    users, items = cells // ITEMS, cells % ITEMS
    liking = 0.3 * ((tastes[users] * traits[items]).sum(1) + tastes[users, 0] + traits[items, 1])
    stars = (3.5 + liking + 0.6 * torch.randn(RATINGS, generator=random)).round().clamp(1, 5)
    return torch.stack([users, USERS + items], 1), stars - 3.5


train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    *_data.split(_ratings(), 12_000, 4_096, 11_000), 128
)


def make_model():
    model = nn.ModuleDict(
        {"factors": nn.Embedding(USERS + ITEMS, WIDTH), "biases": nn.Embedding(USERS + ITEMS, 1)}
    )
    nn.init.normal_(model["factors"].weight, std=0.1)
    nn.init.zeros_(model["biases"].weight)
    return model


def compute_loss(model, batch):
    pairs, stars = batch
    user, item = model["factors"](pairs).unbind(1)
    return nn.functional.mse_loss((user * item).sum(1) + model["biases"](pairs).sum((1, 2)), stars)
