"""Rosenbrock's valley, (1 − x)² + b (y − x²)², from a random start in [−2, 2]². A larger b is harder."""

import argparse

import torch
from torch import Tensor, nn

STEPS = 1000

_parser = argparse.ArgumentParser(prog="rosenbrock", description=__doc__)
_parser.add_argument("--b", type=float, default=100.0, help="the valley's steepness")
B = _parser.parse_args().b
if not 0 < B < float("inf"):
    _parser.error("--b must be a number above 0")


class Point(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.xy = nn.Parameter(4 * torch.rand(2, dtype=torch.float64) - 2)

    def forward(self) -> Tensor:
        x, y = self.xy
        return (1 - x) ** 2 + B * (y - x**2) ** 2


def make_model() -> nn.Module:
    return Point()


def train_dataloader() -> list[None]:
    return [None]  # there is no data


def compute_loss(model: nn.Module, batch: None) -> Tensor:
    loss: Tensor = model()
    return loss
