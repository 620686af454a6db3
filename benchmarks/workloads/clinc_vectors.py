"""Pretrained, in full, and scored by accuracy: MiniLM's word vectors under a new head sort requests by intent."""

import _clinc
import _data
from torch import nn

STEPS = 200
MAXIMIZE = True
train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    *_data.split(_clinc.REQUESTS, 10_000, 2_048, 5_900), 64
)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        # MiniLM's first 192 dimensions, which halves the cost.
        self.words = nn.Embedding.from_pretrained(_clinc.WEIGHTS["words"][:, :192].clone(), freeze=False)
        self.head = nn.Sequential(
            nn.LayerNorm(192), nn.Linear(192, 64), nn.GELU(), nn.Linear(64, _clinc.INTENTS)
        )

    def forward(self, tokens):
        return self.head(_clinc.mean_over_words(self.words(tokens), tokens))


make_model, compute_loss, evaluate = Classifier, _data.classification_loss, _data.accuracy
