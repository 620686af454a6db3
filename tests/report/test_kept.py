"""The export of the user's own set-up is that set-up, and has no side effect."""

import importlib
import re
import sys

import pytest
import torch

from optadvisor.report.advice import advise
from optadvisor.report.python import python_module
from optadvisor.request import Request
from optadvisor.trials.values import Schedule
from optadvisor.verdict.result import Recommendation

SETUP = """
class Head(nn.Linear): pass
def make_model(): return nn.Sequential(nn.Linear(6, 16), nn.Tanh(), Head(16, 1))
def configure_optimizers(model, steps):
    head = [p for m in model.modules() if isinstance(m, Head) for p in m.parameters()]
    rest = [p for p in model.parameters() if all(p is not h for h in head)]
    o = torch.optim.AdamW([{"params": rest}, {"params": head, "lr": 0.01, "weight_decay": 0}], 0.05, (0.8, 0.9))
    return o, torch.optim.lr_scheduler.OneCycleLR(o, [0.05, 0.01], steps)
torch.manual_seed(0)
"""
LIGHTNING = """
class Module(nn.Sequential):
    def configure_optimizers(self): return torch.optim.Adam(self.parameters(), 0.03)
def make_model(): return Module(nn.Linear(6, 1))
def configure_optimizers(model, steps): return model.configure_optimizers()
"""


@pytest.fixture
def exported(load, tmp_path):
    """The export's names and text, and the user's module, imported as their program would."""

    def export(changes, factor=1):
        loaded = load(changes)
        current = loaded.profile.current
        advice = advise("a-run", Request(source=loaded.source), loaded.profile, [], [])
        peaks = {"lr": current.lr * factor, "weight_decay": current.weight_decay}
        kept = Recommendation(
            optimizer="current", name="yours", hyperparameters=peaks, schedule=Schedule(shape="own")
        )
        exec(text := python_module(advice, kept), names := {})
        sys.modules.pop("model", None)
        return names, text, importlib.import_module("model")

    yield export
    sys.modules.pop("model", None)


def options_by_step(optimizer, scheduler):
    seen = []
    for _ in range(120):
        for group in optimizer.param_groups:
            seen += [group["lr"], len(group["params"]), *group["betas"], group["weight_decay"]]
        optimizer.step()
        scheduler.step()
    return seen


@pytest.mark.parametrize("is_loaded", [True, False])
def test_it_builds_their_set_up_without_running_their_file(exported, tmp_path, is_loaded):
    names, text, theirs = exported(SETUP)
    model = theirs.make_model()
    expected = options_by_step(*theirs.configure_optimizers(model, 120))
    if not is_loaded:
        del sys.modules["model"]
    before = torch.get_rng_state()
    assert options_by_step(*names["configure_optimizers"](model)) == pytest.approx(
        expected, abs=0 if is_loaded else 1e-5, rel=0
    )
    assert torch.equal(torch.get_rng_state(), before) and ("model" in sys.modules) == is_loaded
    assert str(tmp_path) not in text and not re.search(r"^(import|from) optadvisor", text, re.M)


def test_the_smallest_change_scales_every_groups_rate(exported):
    names, _, theirs = exported(SETUP, factor=3)
    expected = options_by_step(*theirs.configure_optimizers(theirs.make_model(), 120))
    found = options_by_step(*names["configure_optimizers"](theirs.make_model()))
    assert found[::5] == pytest.approx([3 * rate for rate in expected[::5]], abs=1e-5)


def test_a_module_may_return_it_from_the_very_method_that_was_the_baseline(exported):
    names, _, theirs = exported(LIGHTNING, factor=2)

    class Tuned(theirs.Module):
        def configure_optimizers(self):
            return names["lightning_optimizers"](self)

    optimizer = Tuned(torch.nn.Linear(6, 1)).configure_optimizers()["optimizer"]
    assert (type(optimizer), optimizer.param_groups[0]["lr"]) == (torch.optim.Adam, 0.06)
