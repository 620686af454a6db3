"""CLINC150's requests as tokens, with the weights of all-MiniLM-L6-v2 that they need."""

import csv

import _data
import torch

MODEL, TOKENS, WIDTH, INTENTS = "sentence-transformers/all-MiniLM-L6-v2", 12, 384, 150


def _read():
    from transformers import AutoModel, AutoTokenizer

    with (_data.FOLDER / "clinc150.csv").open() as file:
        rows = list(csv.DictReader(file))
    tokens = AutoTokenizer.from_pretrained(MODEL)(
        [row["text"] for row in rows],
        add_special_tokens=False,
        padding="max_length",
        truncation=True,
        max_length=TOKENS,
        return_tensors="pt",
    ).input_ids
    used, tokens = tokens.unique(return_inverse=True)  # padding stays 0
    intents = sorted({row["intent"] for row in rows})
    encoder = AutoModel.from_pretrained(MODEL)
    return (tokens, torch.tensor([intents.index(row["intent"]) for row in rows])), {
        "words": encoder.embeddings.word_embeddings.weight.data[used],
        "positions": encoder.embeddings.position_embeddings.weight.data[:TOKENS].clone(),
        "norm": encoder.embeddings.LayerNorm.state_dict(),
        "attention": encoder.encoder.layer[0].attention.state_dict(),
    }


REQUESTS, WEIGHTS = _data.cached("clinc", _read)


def mean_over_words(states, tokens):
    present = (tokens > 0).unsqueeze(-1)
    return (states * present).sum(1) / present.sum(1)
