"""scikit-learn's 8×8 handwritten digits and a small multilayer perceptron. Needs no download."""

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.utils.data import TensorDataset

STEPS = 600

_pixels, _labels = load_digits(return_X_y=True)


def make_model() -> nn.Module:
    return nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))


def train_dataloader() -> TensorDataset:
    return TensorDataset(torch.tensor(_pixels / 16, dtype=torch.float32), torch.tensor(_labels))


def compute_loss(model: nn.Module, batch: list[Tensor]) -> Tensor:
    pixels, labels = batch
    return nn.functional.cross_entropy(model(pixels), labels)
