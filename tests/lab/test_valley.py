import numpy as np
import optuna
import pytest
import torch

from optadvisor import optim
from optadvisor.catalog.cards import all_cards, card
from optadvisor.lab.protocols import protocol
from optadvisor.lab.tpe import BATCH, Search
from optadvisor.lab.valley import Descents

DOUBLE = torch.empty(0, dtype=torch.float64)


def plain_losses(rule, settings, b, start, shape, steps):
    point = torch.tensor(start).reshape(shape).requires_grad_()
    optimizer, losses = rule([point], **settings), []
    for _ in range(steps):
        optimizer.zero_grad()
        x, y = point.flatten()
        loss = (1 - x) ** 2 + b * (y - x**2) ** 2
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize("name", all_cards())
def test_lanes_equal_a_plain_loop_with_autograd(name):
    rules, rule = protocol("text"), getattr(optim, card(name).class_name)
    space, starts, b = rules.space(name), rules.starts(3), np.array([1.0, 10.0])
    points = np.random.default_rng(0).uniform(0.6, 0.7, (2, space.dimensions))
    losses, _ = Descents(rule, space.at(points, False), b, starts, space.shape, DOUBLE).record(15, 1)
    areas = Descents(rule, space.at(points, False), b, starts, space.shape, DOUBLE).areas(15)
    assert areas == pytest.approx(losses.sum(axis=2))
    for setup, start in ((0, 2), (1, 0)):
        settings = space.at(points[setup], False)
        expected = plain_losses(rule, settings, b[setup], starts[start], space.shape, 15)
        assert losses[setup, start] == pytest.approx(expected, rel=1e-7)
        assert expected[-1] != expected[0]


@pytest.mark.parametrize("name", all_cards())
@pytest.mark.parametrize("protocol_name", ["text", "published"])
@pytest.mark.parametrize("tuning", [True, False])
def test_the_ends_of_every_range_are_valid_in_single_precision(name, protocol_name, tuning):
    rules = protocol(protocol_name)
    space = rules.space(name)
    ends = space.at(np.array([[0.0], [1.0]]).repeat(space.dimensions, axis=1), tuning)
    rule = getattr(optim, card(name).class_name)
    descents = Descents(rule, ends, np.ones(2), rules.starts(2), space.shape, torch.empty(0))
    assert np.isfinite(descents.areas(2)).all()


@pytest.mark.parametrize(
    ("protocol_name", "name", "settings", "expected"),
    [
        ("published", "adagrad", {"lr": 0.40}, 286),
        ("published", "adam", {"lr": 0.071, "betas": (0.39, 0.82)}, 887),
        ("text", "rmsprop", {"lr": 0.036, "alpha": 0.997}, 1316),
        ("text", "adam", {"lr": 0.37, "betas": (0.84, 0.9999)}, 1161),
    ],
)
def test_areas_match_a_separate_implementation(protocol_name, name, settings, expected):
    rules = protocol(protocol_name)
    starts = rules.starts(rules.final_starts, 100 * rules.fresh_final_starts)
    descents = Descents(
        getattr(optim, card(name).class_name), settings, np.array([100.0]), starts, (2,), DOUBLE
    )
    assert descents.areas(1000).mean() == pytest.approx(expected, rel=0.03)


def test_the_published_protocol_tunes_one_beta2_and_runs_another():
    space, point = protocol("published").space("adam"), np.full(3, 0.5)
    tuned, run = (space.at(point, tuning)["betas"][1] for tuning in (True, False))
    assert tuned < 0.19 < 0.81 < run == pytest.approx(1 - tuned)
    space = protocol("text").space("adam")
    assert space.at(point, True) == space.at(point, False)


@pytest.mark.parametrize("name", ["pid", "sgdw", "qhm"])
def test_momentum_follows_the_protocol(name):
    assert protocol("text").space(name).settings["momentum"] == 0.9
    assert protocol("published").space(name).settings["momentum"] == 0


def test_the_batched_search_is_optunas_and_closes_in(monkeypatch):
    fits, original = [], optuna.samplers.TPESampler.sample_independent
    monkeypatch.setattr(
        optuna.samplers.TPESampler, "sample_independent", lambda *a: fits.append(1) or original(*a)
    )
    search = Search(3, seed=0)
    for _ in range(8):
        points = search.ask(BATCH)
        assert len(np.unique(points, axis=0)) == BATCH
        search.tell(points, np.where(points[:, 0] > 0.5, np.nan, np.square(points - 0.3).sum(axis=1)))
    assert len(fits) == 4 * 3  # once an axis, in every other batch
    assert np.median(np.abs(points - 0.3)) < 0.07
    assert search.best == pytest.approx([0.3] * 3, abs=0.04)
