"""Embeddings, and overfits: the next chord of a Bach chorale from the three before it."""

import _data
from torch import nn

STEPS = 1600
NOTES = 47
train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    (_data.chorales("train", 4)[:3_000],), (_data.chorales("valid", 4),), (_data.chorales("test", 4),), 64
)


def make_model():
    layers = (nn.Linear(12 * 8, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4 * NOTES))
    return nn.Sequential(nn.Embedding(NOTES, 8), nn.Flatten(), *layers)


def compute_loss(model, batch):
    (chords,) = batch
    return nn.functional.cross_entropy(model(chords[:, :3]).view(-1, NOTES), chords[:, 3].reshape(-1))
