"""Pretrained, with LoRA: MiniLM's embeddings and first attention block sort requests into 30 intents."""

import _clinc
import _data
from _adapters import Adapted
from _clinc import WEIGHTS, WIDTH
from torch import nn

STEPS = 200
INTENTS, HEADS = 30, 12
_tokens, _intents = _clinc.REQUESTS
_kept = _intents % 5 == 0
train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    *_data.split((_tokens[_kept], _intents[_kept] // 5), 2_000, 400, 1_200), 8
)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding.from_pretrained(WEIGHTS["words"])
        self.positions = nn.Parameter(WEIGHTS["positions"])
        self.norm = nn.LayerNorm(WIDTH)
        self.norm.load_state_dict(WEIGHTS["norm"])
        layers = {name: nn.Linear(WIDTH, WIDTH) for name in ("query", "key", "value", "dense")}
        self.block = nn.ModuleDict(layers | {"LayerNorm": nn.LayerNorm(WIDTH)})
        self.block.load_state_dict({name.partition(".")[2]: w for name, w in WEIGHTS["attention"].items()})
        self.requires_grad_(False)
        for name in ("query", "value"):
            self.block[name] = Adapted(self.block[name], 8)
        self.head = nn.Linear(WIDTH, INTENTS)

    def forward(self, tokens):
        states = self.norm(self.words(tokens) + self.positions)
        parts = (
            self.block[name](states).unflatten(2, (HEADS, -1)).transpose(1, 2)
            for name in ("query", "key", "value")
        )
        mixed = nn.functional.scaled_dot_product_attention(*parts, (tokens > 0)[:, None, None])
        states = self.block["LayerNorm"](states + self.block["dense"](mixed.transpose(1, 2).flatten(2)))
        return self.head(_clinc.mean_over_words(states, tokens))


make_model, compute_loss = Encoder, _data.classification_loss
