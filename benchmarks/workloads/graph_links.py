"""A million parameters, and overfits: node vectors tell a synthetic graph's links from random pairs."""

import _data
import torch
from torch import nn

STEPS = 200
NODES, COMMUNITIES, PAIRS, WIDTH = 8_192, 8, 40_000, 128


def _pairs():
    """Degrees follow a power law, and nine links in ten stay inside a community."""
    random = _data.generator()
    degrees = torch.arange(1, NODES + 1) ** -1.0
    ends = torch.multinomial(degrees, 2 * PAIRS, replacement=True, generator=random).view(-1, 2)
    linked = torch.rand(PAIRS, generator=random) < 0.5
    inside = linked & (torch.rand(PAIRS, generator=random) < 0.9)
    ends[inside, 1] += ends[inside, 0] % COMMUNITIES - ends[inside, 1] % COMMUNITIES
    return ends, linked.long()


train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    *_data.split(_pairs(), 20_000, 4_096, 15_000), 256
)


class Linker(nn.Module):
    def __init__(self):
        super().__init__()
        self.nodes = nn.Embedding(NODES, WIDTH)
        nn.init.normal_(self.nodes.weight, std=0.1)
        self.project, self.head = nn.Linear(WIDTH, 32), nn.Linear(32, 2)

    def forward(self, ends):
        one, other = self.project(self.nodes(ends)).unbind(1)
        return self.head(one * other)


make_model, compute_loss = Linker, _data.classification_loss
