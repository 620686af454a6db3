"""The user's own set-up races as it is, in small, and candidates inherit what it trains."""

import pytest
import torch

from optadvisor.trials.candidate import build_candidate
from tests.loaded import trial

SETUP = """
from torch.optim.lr_scheduler import *
STEPS = {steps}
class Noting(torch.optim.SGD):
    def step(self):
        torch.noted.append((self.param_groups[0]["lr"], self.param_groups[0]["momentum"]))
        super().step()
def configure_optimizers(model, steps):
    o = Noting(model.parameters(), 0.02, momentum=0.5)
    return {returned}
"""
EPOCHS = '{"optimizer": o, "lr_scheduler": {"scheduler": StepLR(o, 5, 0.1), "interval": "epoch"}}'
# Each with the real run's length, and its share of the peak at a twentieth, at 0.4 and at 0.9 of the run.
SCHEDULES = {
    "fixed warm-up": (2000, "o, LambdaLR(o, lambda s: min(1, s / 1000))", (0.11, 0.81, 1)),
    "long warm-up": (
        10_000_000,
        "o, LambdaLR(o, lambda s: min(s / 2e6, (steps - s) / (steps - 2e6)))",
        (0.275, 0.744, 0.119),
    ),
    "sequential": (
        800,
        "o, SequentialLR(o, [LinearLR(o, 0.01, total_iters=400), ConstantLR(o, 1.0)], [400])",
        (0.12, 0.81, 1),
    ),
    "milestones": (4000, "o, MultiStepLR(o, [1000, 3000], 0.1)", (1, 0.1, 0.01)),
    "every few steps": (200, "o, StepLR(o, 50, 0.5)", (1, 0.5, 0.125)),
    "epochs": (630, EPOCHS, (1, 1, 0.1)),
}


@pytest.fixture
def noted(monkeypatch):
    monkeypatch.setattr(torch, "noted", [], raising=False)
    return torch.noted


def probe(loaded, noted, steps, factor=1):
    noted.clear()
    (outcome,) = loaded.train(trial("current", lr=loaded.profile.current.lr * factor, steps=steps))
    assert outcome.status == "ok", outcome.reason
    return [rate / 0.02 for rate, _ in noted]


@pytest.mark.parametrize(("steps", "returned", "shares"), SCHEDULES.values(), ids=SCHEDULES)
def test_a_probe_follows_the_real_schedule_in_small(load, noted, steps, returned, shares):
    rates = probe(load(SETUP.format(steps=steps, returned=returned)), noted, 100, factor=2)
    assert [rates[5], rates[40], rates[90]] == pytest.approx([2 * share for share in shares], rel=0.03)


def test_momentum_is_squeezed_too(load, noted):
    probe(load(SETUP.format(steps=3000, returned="o, OneCycleLR(o, 0.02, steps)")), noted, 30)
    assert [noted[step][1] for step in (0, 9, 29)] == pytest.approx([0.95, 0.85, 0.95], abs=0.002)


def test_at_full_length_an_epochs_scheduler_steps_once_an_epoch(load, noted):
    rates = probe(load(SETUP.format(steps=330, returned=EPOCHS)), noted, 330)
    assert rates == pytest.approx([1] * 315 + [0.1] * 15)


def test_a_plateau_schedule_is_asked_as_often_as_in_the_real_run(load, noted):
    loaded = load(
        SETUP.format(steps=630, returned="o, ReduceLROnPlateau(o, factor=0.5, patience=0, threshold=1)")
    )
    assert probe(loaded, noted, 30)[::3] == pytest.approx([0.5**drops for drops in range(10)])


def test_an_optimizer_that_needs_a_closure_races(load):
    loaded = load(
        "def configure_optimizers(m, steps): return torch.optim.LBFGS(m.parameters(), 0.1, max_iter=2)"
    )
    (outcome,) = loaded.train(trial("current", lr=0.1, steps=6))
    assert (outcome.status, len(outcome.losses)) == ("ok", 6) and outcome.score < outcome.losses[0]


GROUPS = """
def configure_optimizers(m, steps):
    return torch.optim.AdamW([{"params": m[2].parameters(), "lr": 1e-4}, {"params": m[4].parameters(), "lr": 1e-2}])
"""


def rates_by_layer(loaded):
    model = loaded.workload.new_model(0)
    optimizer, _ = build_candidate(trial("muon", lr=0.5).settings, loaded.profile, model, 10)
    rates = {
        id(weight): group["initial_lr"] for group in optimizer.param_groups for weight in group["params"]
    }
    return [rates.get(id(model[layer].weight)) for layer in (0, 2, 4)]


def test_candidates_keep_the_baselines_parameters_and_ratios(load):
    loaded = load(GROUPS)
    assert rates_by_layer(loaded) == [None, 0.005, 0.5]
    in_lanes, alone = (loaded.train(trial(), lanes=lanes)[0].losses for lanes in (True, False))
    assert in_lanes == pytest.approx(alone, rel=1e-4)


def test_param_groups_overrule_them(load):
    loaded = load(GROUPS + "def param_groups(m): return [{'params': m[0].parameters(), 'lr_scale': 0.1}]")
    assert rates_by_layer(loaded) == [0.05, 0.5, 0.5]


def test_averaged_weights_are_scored_with_fresh_statistics(load):
    loaded = load(
        "def make_model(): return nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 1))"
    )
    each = trial("schedule-free-adamw", lr=0.3, steps=20)
    model = loaded.workload.new_model(0)
    optimizer, scheduler = build_candidate(each.settings, loaded.profile, model, 20)
    for step, batch in enumerate(loaded.batches(70)):
        optimizer.zero_grad()
        loaded.names["compute_loss"](model, batch).backward()
        if step < 20:
            optimizer.step()
            scheduler.step()
    losses = [
        loaded.names["compute_loss"](model.eval(), batch).item() for batch in loaded.workload.held_out[:8]
    ]
    assert loaded.train(each, lanes=True)[0].fold_scores == pytest.approx(losses, rel=1e-4)
