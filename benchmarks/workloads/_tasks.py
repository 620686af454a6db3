"""What a drawn workload learns. Each task gives its examples, in a random order, and how a model takes them in."""

import re
from collections import Counter
from typing import NamedTuple

import _data
import torch
from sklearn.datasets import load_digits


class Task(NamedTuple):
    inputs: torch.Tensor
    targets: torch.Tensor  # classes, or rows of numbers
    body: str = "perceptron"  # or "convolutions", "tokens", "bag", "attention" or "factors"


def _pixels():
    pixels, labels = map(torch.tensor, load_digits(return_X_y=True))
    return pixels.float() / 8 - 1, labels


def _images():
    return _data.cached("cifar_8", lambda: _data.cifar(True, 8))


def _windows(length):
    return _data.shakespeare().unfold(0, length + 1, length + 1)


def _chords():
    return _data.cached("chords", lambda: _data.chorales("train", 3))


def digits_classes(random):
    return Task(*_pixels())


def housing_prices(random):
    features, prices = _data.housing()
    if random.random() < 0.7:
        features[:, 3:7] = features[:, 3:7].log()
        features[:, :8] = (features[:, :8] - features[:, :8].mean(0)) / features[:, :8].std(0)
    else:
        features[:, :8] /= features[:, :8].abs().mean(0).sqrt()
    return Task(features, prices - 2 if random.random() < 0.6 else prices[:, 0].long().clamp(max=4))


def cifar10_classes(random):
    images, labels = _images()
    return Task(images.flatten(1), labels)


def cifar10_convolutions(random):
    return Task(*_images(), "convolutions")


def cifar10_rebuilt(random):
    grey = _images()[0].mean(1).flatten(1)
    noise = torch.randn(grey.shape, generator=_data.generator())
    return Task(grey + random.choice((0, 0.3)) * noise, grey)


def shakespeare_characters(random):
    windows = _windows(6)
    return Task(windows[:, :-1], windows[:, -1], random.choice(("tokens", "tokens", "attention")))


def shakespeare_sections(random):
    """Which part of the text some words are from. Rare words are soon learned by heart."""
    words = re.findall(r"\w+", (_data.FOLDER / "tinyshakespeare.txt").read_text().lower())
    ranks = {
        word: at for at, (word, _) in enumerate(Counter(words).most_common(random.choice((400, 1500))), 1)
    }
    bags = torch.tensor([ranks.get(word, 0) for word in words]).unfold(0, 10, 10)
    return Task(bags, torch.arange(len(bags)) * 6 // len(bags), "bag")


def chorales_notes(random):
    notes = _chords().flatten(1)
    return Task(notes[:, :-1], notes[:, -1], random.choice(("tokens", "tokens", "attention")))


def ratings_stars(random):
    generator, users, rank = _data.generator(), random.choice((100, 200, 400)), random.choice((2, 4, 8))
    tastes = torch.randn(2 * users, rank, generator=generator)
    popularity = torch.arange(1, users + 1) ** -random.uniform(0.3, 1.1)
    pairs = torch.multinomial(popularity, 80_000, True, generator=generator).view(-1, 2)
    pairs = (pairs + torch.tensor([0, users])).unique(dim=0)
    liking = tastes[pairs].prod(1).sum(1, keepdim=True) / rank**0.5 + 0.4 * tastes[pairs[:, 1], :1]
    stars = liking + random.uniform(0.2, 0.8) * torch.randn(liking.shape, generator=generator)
    return Task(pairs, stars if random.random() < 0.6 else (stars[:, 0] > 0).long(), "factors")


def teacher_outputs(random):
    """Those of a random network."""
    generator, width = _data.generator(), random.choice((4, 12, 32))
    inputs = torch.randn(60_000, width, generator=generator)
    outputs = inputs * torch.logspace(0, -random.uniform(0, 1), width)
    for size in (24, 24, 5):
        weights = torch.randn(outputs.shape[1], size, generator=generator)
        outputs = outputs.tanh() @ weights * random.uniform(1, 2) / len(weights) ** 0.5
    return Task(inputs, outputs if random.random() < 0.5 else outputs.argmax(1))
