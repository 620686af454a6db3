"""Recurrent: an LSTM continues Bach chorales."""

import _data
from torch import nn

STEPS = 1200
NOTES = 47
train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    (_data.chorales("train", 13),), (_data.chorales("valid", 13),), (_data.chorales("test", 13),), 16
)


class Composer(nn.Module):
    def __init__(self):
        super().__init__()
        self.notes = nn.Embedding(NOTES, 8)
        self.memory = nn.LSTM(4 * 8, 32, batch_first=True)
        self.head = nn.Linear(32, 4 * NOTES)

    def forward(self, chords):
        return self.head(self.memory(self.notes(chords).flatten(2))[0])


make_model = Composer


def compute_loss(model, batch):
    (chords,) = batch
    return nn.functional.cross_entropy(model(chords[:, :-1]).view(-1, NOTES), chords[:, 1:].flatten())
