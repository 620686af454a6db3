"""A million parameters, most of them in a table: which of the 255 commonest words follows these three?"""

import re
from collections import Counter

import _data
import torch
from torch import nn

STEPS = 200
WIDTH, TARGETS = 96, 256
_text = re.findall(r"[a-z']+|\S", (_data.FOLDER / "tinyshakespeare.txt").read_text().lower())
_ranks = {word: rank for rank, (word, _) in enumerate(Counter(_text).most_common())}
_windows = torch.tensor([_ranks[word] for word in _text]).unfold(0, 4, 4)
train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    *_data.split((_windows[:, :3], _windows[:, 3].clamp(max=TARGETS - 1)), 42_000, 4_096, 16_000), 128
)


def make_model():
    hidden = (nn.Linear(3 * WIDTH, 48), nn.GELU(), nn.Linear(48, 48), nn.GELU())
    return nn.Sequential(nn.Embedding(len(_ranks), WIDTH), nn.Flatten(), *hidden, nn.Linear(48, TARGETS))


compute_loss = _data.classification_loss
