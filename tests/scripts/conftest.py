"""Small scripts, and the means to probe them and to run them for real."""

import os
import re
import sys
import textwrap
import traceback
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

from optadvisor.slot import Slot
from optadvisor.targets.script.program import run_script
from optadvisor.targets.source import find_source
from optadvisor.trials.script.jobs import close_scripts, inspect_script, run_cohort
from optadvisor.trials.script.real_run import train_script
from optadvisor.trials.values import Cohort, Settings, Trial

SLOT = Slot("cpu", lambda note: None)
SETUP = """\
import math, os, sys
import torch
from torch import nn
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X = torch.randn(384, 6)
Y = (X[:, :3] + X[:, 3:].abs()).sum(1, keepdim=True)
loader = DataLoader(TensorDataset(X[:320], Y[:320]), batch_size=32, shuffle=True)
model = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1))

def evaluate():
    model.eval()
    with torch.no_grad():
        loss = mse_loss(model(X[320:]), Y[320:]).item()
    model.train()
    return loss

def learn(x, y):
    optimizer.zero_grad()
    mse_loss(model(x), y).backward()
    optimizer.step()

optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
"""


@dataclass
class Ran:
    code: int
    output: str

    def words_after(self, label):
        return re.findall(rf"{label} (\S+)", self.output)

    def numbers(self, label):
        return list(map(float, self.words_after(label)))

    @property
    def score(self):
        assert self.code == 0, self.output
        return self.numbers("val loss")[-1]


def in_a_child(work, folder):
    """A fork, which spares each run the import of torch."""
    output = folder.parent / "output.txt"
    if not (child := os.fork()):
        code = 0
        try:
            sys.stdout = sys.stderr = output.open("w")
            torch.set_num_threads(1)
            os.chdir(folder)
            work()
        except SystemExit as ended:
            code = ended.code or 0
        except BaseException:
            traceback.print_exc()
            code = 1
        finally:
            sys.stdout.flush()
            os._exit(code)
    return Ran(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), output.read_text())


class Script:
    def __init__(self, origin):
        self.origin = origin
        self.source = getattr(origin, "source", origin)
        self.profile = inspect_script(SLOT, origin, 0)
        self.facts = {fact.label: fact for fact in reversed(self.profile.script.facts)}

    def settings(self, optimizer="current", **changes):
        current = self.profile.current
        own = (
            {"lr": current.lr, "weight_decay": current.weight_decay}
            if optimizer == "current"
            else {"lr": 0.01}
        )
        return Settings(optimizer=optimizer, hyperparameters=own | changes)

    def probe(self, optimizer="current", steps=None, seed=0, fraction=1.0, **changes):
        steps = self.profile.steps if steps is None else steps
        trial = Trial(
            settings=self.settings(optimizer, **changes), steps=steps, seed=seed, data_fraction=fraction
        )
        cohort = Cohort(trials=(trial,), lanes=False, held_out_batches=8)
        found = run_cohort(SLOT, self.origin, 0, self.profile, cohort)
        return found[0] if isinstance(found, list) else found

    def run(self):
        return in_a_child(lambda: run_script(self.source), Path(self.source.folder))

    def train(self, optimizer="current", arguments=(), **changes):
        source = self.source.model_copy(update={"arguments": (*self.source.arguments, *arguments)})
        settings = self.settings(optimizer, **changes)
        return in_a_child(
            lambda: train_script(source, self.profile, settings, None, True), Path(source.folder)
        )


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    yield folder
    close_scripts()


@pytest.fixture
def write(project):
    """Write `train.py`: a model, data and an optimizer, and then `code`."""

    def write(code, setup=SETUP):
        (project / "train.py").write_text(setup + textwrap.dedent(code))
        return project / "train.py"

    return write


@pytest.fixture
def script(write):
    return lambda code, setup=SETUP, **options: Script(find_source(write(code, setup), **options))


@pytest.fixture
def setup():
    return SETUP


@pytest.fixture
def surveyed():
    return Script


@pytest.fixture
def forked(project):
    return lambda work: in_a_child(work, project)
