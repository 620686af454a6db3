"""Small runs on made-up gradients."""

import pytest
import torch

from optadvisor import optim
from optadvisor.catalog.cards import card
from tests.optim.oracles import TABLE

every_row = pytest.mark.parametrize("name", TABLE)
every_variant = pytest.mark.parametrize(
    ("name", "variant"), [(name, variant) for name, row in TABLE.items() for variant in ({}, *row.variants)]
)


def class_of(name):
    return getattr(optim, card(name).class_name)


def draw(shapes, seed):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=generator, dtype=torch.float64) for shape in shapes]


def start(name):
    return draw(TABLE[name].shapes, seed=0)


def settings_for(name, steps):
    """The table's settings, with any handover or averaging falling inside the run."""
    shares = card(name).probe.run_length
    return {key: round(share * steps * 0.8) for key, share in shares.items()} | TABLE[name].settings


def built(name, params, steps=12, **changes):
    return class_of(name)(params, **settings_for(name, steps) | changes)


def gradients(name, weights, step):
    return TABLE[name].gradients([w.detach() for w in weights], draw([w.shape for w in weights], step + 1))


def train(name, optimizer, weights, steps, scheduler=None):
    for step in range(steps) if isinstance(steps, int) else steps:
        for w, g in zip(weights, gradients(name, weights, step), strict=True):
            w.grad = g
        optimizer.step()
        if scheduler:
            scheduler.step()
    return weights


def warm_then_decay(step):
    return min((step + 1) / 4, (30 - step) / 26)


def assert_same(ours, theirs, tolerance=1e-9):
    for mine, other in zip(ours, theirs, strict=True):
        assert mine.isfinite().all()
        assert (mine - other).abs().max() <= tolerance
