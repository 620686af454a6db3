"""Pretrained, and starts on a plateau: are two digits the same? The encoder learned to rebuild grey CIFAR-10."""

import _data
import torch
from sklearn.datasets import load_digits
from torch import nn

STEPS = 500


def _pairs(pixels, labels, count):
    """Half of them show one digit twice."""
    random = _data.generator()
    first, same = (torch.randint(top, (count,), generator=random) for top in (len(labels), 2))
    allowed = (labels[first, None] == labels) == same[:, None].bool()
    second = torch.multinomial(allowed.float(), 1, generator=random)[:, 0]
    return torch.stack([pixels[first], pixels[second]], 1), same


_pixels, _labels = map(torch.tensor, load_digits(return_X_y=True))
_parts = _data.split((_pixels.float() / 8 - 1, _labels), 997, 400, 400)
train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    *(_pairs(*part, count) for part, count in zip(_parts, (16_000, 2_048, 8_192), strict=True)), 32
)


def _encoder():
    return nn.Sequential(nn.Linear(64, 48), nn.GELU(), nn.Linear(48, 24))


def _pretrain():
    model = nn.Sequential(_encoder(), nn.Linear(24, 64))
    grey = _data.cifar(False, 8)[0].mean(1).flatten(1)
    _data.pretrained(model, grey, lambda model, images: (model(images) - images).square().mean(), 3_000)
    return model[0].state_dict()


WEIGHTS = _data.cached("grey_encoder", _pretrain)


def make_model():
    encoder = _encoder()
    encoder.load_state_dict(WEIGHTS)
    head = nn.Sequential(nn.Linear(48, 48), nn.GELU(), nn.Linear(48, 2))
    for layer in head[::2]:  # as BERT's new heads start
        nn.init.normal_(layer.weight, std=0.02)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(encoder, nn.Flatten(), head)


compute_loss = _data.classification_loss
