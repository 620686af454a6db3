"""The yardstick's data sets. OPTADVISOR_DATA names the folder that holds them; see docs/benchmarks.md."""

import csv
import os
import sys
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset

from optadvisor.targets.source import built_in_probes

FOLDER = Path(os.environ["OPTADVISOR_DATA"])


def loaders(train, held_out, batch_size):
    """A model file's `train_dataloader` and `val_dataloader`, from two tuples of tensors."""
    return (
        lambda: DataLoader(TensorDataset(*train), batch_size, shuffle=True, drop_last=True),
        lambda: DataLoader(TensorDataset(*held_out), batch_size),
    )


def split(tensors, train, held_out):
    order = torch.randperm(len(tensors[0]), generator=torch.Generator().manual_seed(0))
    return [t[order[:train]] for t in tensors], [t[order[-held_out:]] for t in tensors]


def housing():
    """Features on their raw scales, and prices in units of $100,000."""
    with (FOLDER / "california-housing.csv").open() as file:
        rows = list(csv.reader(file))[1:]
    numbers = np.array([[cell or "nan" for cell in row[:9]] for row in rows], dtype=np.float32)
    numbers = np.where(np.isnan(numbers), np.nanmedian(numbers, 0), numbers)
    coast = np.unique([row[9] for row in rows], return_inverse=True)[1]
    features = np.hstack([numbers[:, :8], np.eye(5, dtype=np.float32)[coast]])
    return torch.tensor(features), torch.tensor(numbers[:, 8:] / 1e5)


def shakespeare():
    text = np.frombuffer((FOLDER / "tinyshakespeare.txt").read_bytes(), np.uint8)
    return torch.tensor(np.unique(text, return_inverse=True)[1])


def chorales(part, length):
    """Pieces of (length, 4 voices) at eighth notes, with 0 for silence."""
    pieces = []
    for path in sorted((FOLDER / "jsb_chorales" / part).glob("*.csv")):
        notes = torch.tensor(np.loadtxt(path, delimiter=",", skiprows=1, dtype=np.int64)[::2])
        pieces.append((notes - 35).clamp(min=0).unfold(0, length, length - 1).transpose(1, 2))
    return torch.cat(pieces)


def cifar(train, side):
    """Images shrunk to `side`, in [−1, 1]."""
    sys.path.append(str(built_in_probes()["cifar10"].parent))
    import _cifar

    images, labels = _cifar.dataset(FOLDER / "cifar10", train).tensors
    pooled = [
        torch.nn.functional.avg_pool2d(_cifar.normalised(part), 32 // side) for part in images.split(5000)
    ]
    return torch.cat(pooled).contiguous(), labels
