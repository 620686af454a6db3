"""Pretrained, with LoRA: a gated character model that has read Python's help topics turns to Shakespeare."""

from pydoc_data.topics import topics

import _data
import torch
from _adapters import Adapted
from torch import nn

STEPS = 400
CONTEXT, WIDTH = 6, 64


def _windows(text):
    return torch.tensor(list(" ".join(text.split()).encode("ascii", "ignore"))).unfold(0, CONTEXT + 1, 3)


train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    *(
        (part[:count],)
        for part, count in zip(
            _windows((_data.FOLDER / "tinyshakespeare.txt").read_text())[:180_000].split(60_000),
            (60_000, 4_096, 16_384),
            strict=True,
        )
    ),
    64,
)


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.characters = nn.Sequential(nn.Embedding(128, 16), nn.Flatten(), nn.Linear(16 * CONTEXT, WIDTH))
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GLU(), nn.Linear(2 * WIDTH, WIDTH)
            )
            for _ in range(2)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 128))

    def forward(self, text):
        state = self.characters(text)
        for block in self.blocks:
            state = state + block(state)
        return self.head(state)


def _loss(model, text):
    return nn.functional.cross_entropy(model(text[:, :-1]), text[:, -1])


WEIGHTS = _data.cached(
    "reader", lambda: _data.pretrained(Reader(), _windows(" ".join(topics.values())), _loss, 4_000)
)


def make_model():
    model = Reader().requires_grad_(False)
    model.load_state_dict(WEIGHTS)
    for block in model.blocks:
        block[1], block[3] = Adapted(block[1], 4), Adapted(block[3], 4)
    return model


def compute_loss(model, batch):
    return _loss(model, batch[0])
