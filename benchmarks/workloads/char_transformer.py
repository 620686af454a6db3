"""Transformer: the next character of Shakespeare."""

import _data
import torch
from torch import nn

STEPS = 1200
CONTEXT, WIDTH, CHARACTERS = 16, 32, 65
_windows = _data.shakespeare().unfold(0, CONTEXT + 1, CONTEXT)
train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    (_windows[:-6_000],), (_windows[-6_000:-3_000],), (_windows[-3_000:],), 16
)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.characters = nn.Embedding(CHARACTERS, WIDTH)
        self.positions = nn.Parameter(0.1 * torch.randn(CONTEXT, WIDTH))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, 0.0, batch_first=True, norm_first=True)
            for _ in range(2)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, CHARACTERS))
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(CONTEXT))

    def forward(self, text):
        state = self.characters(text) + self.positions
        for block in self.blocks:
            state = block(state, self.mask, is_causal=True)
        return self.head(state)


make_model = Transformer


def compute_loss(model, batch):
    (text,) = batch
    return nn.functional.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())
