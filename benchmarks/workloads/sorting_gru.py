"""Recurrent, with clipping, and scored by accuracy: a two-way GRU sorts six synthetic numbers below 20."""

import _data
import torch
from torch import nn

STEPS = 300
MAXIMIZE = True
CLIP_GRAD_NORM = 1.0
NUMBERS, WIDTH = 20, 16
_lists = torch.randint(NUMBERS, (30_000, 6), generator=_data.generator())
train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    *_data.split((_lists, _lists.sort().values), 20_000, 1_024, 8_192), 32
)


class Sorter(nn.Module):
    def __init__(self):
        super().__init__()
        self.numbers = nn.Embedding(NUMBERS, WIDTH)
        self.memory = nn.GRU(WIDTH, WIDTH, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * WIDTH, NUMBERS)

    def forward(self, lists):
        return self.head(self.memory(self.numbers(lists))[0]).transpose(1, 2)


make_model, compute_loss, evaluate = Sorter, _data.classification_loss, _data.accuracy
