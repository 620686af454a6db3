import json
import subprocess
import sys
import textwrap
from dataclasses import dataclass

import pytest

from optadvisor.cli.app import main


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    monkeypatch.setenv("OPTADVISOR_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@dataclass
class Ended:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} is not strict JSON"))


@pytest.fixture
def cli(monkeypatch, capfd):
    """Run the command line in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["optadvisor", *map(str, arguments)])
        capfd.readouterr()
        try:
            main()
            code = 0
        except SystemExit as ended:
            code = ended.code or 0
        return Ended(code, *capfd.readouterr())

    return run


@pytest.fixture
def modules_imported_by():
    """The top-level modules that a command imports, in a process of its own."""

    def run(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "optadvisor", *arguments]
        ended = subprocess.run(command, capture_output=True, text=True, check=True)
        return {line.rpartition("|")[2].strip().partition(".")[0] for line in ended.stderr.splitlines()}

    return run


TINY_MODEL = """
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

STEPS = 120
_generator = torch.Generator().manual_seed(0)
X = torch.randn(1000, 6, generator=_generator)
Y = (X[:, :3] + X[:, 3:].abs()).sum(1, keepdim=True)

def make_model():
    return nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1))

def train_dataloader():
    return DataLoader(TensorDataset(X, Y), batch_size=16, shuffle=True)

def compute_loss(model, batch):
    return nn.functional.mse_loss(model(batch[0]), batch[1])
"""


@pytest.fixture
def model_file(tmp_path):
    """Write a small model file. `changes` is appended to it, and so replaces any of its names."""

    def write(changes="", name="model.py"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(TINY_MODEL + textwrap.dedent(changes))
        return path

    return write


@pytest.fixture
def load(model_file, monkeypatch):
    """Load such a file in this process, as a worker would."""
    from optadvisor.targets.model_file.workload import close_workload
    from tests.loaded import Loaded

    monkeypatch.setattr(sys, "argv", sys.argv[:])
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield lambda changes="", **options: Loaded(model_file(changes), **options)
    close_workload()


@pytest.fixture
def inline(monkeypatch):
    """Run a command's jobs in this process, which saves each worker's import of torch."""
    from optadvisor.execution.inline import InlineExecutor
    from optadvisor.targets.model_file.workload import close_workload

    def open_executor(*_, **__):
        close_workload()
        return InlineExecutor("cpu")

    monkeypatch.setattr(sys, "argv", sys.argv[:])
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr("optadvisor.session.runner.open_executor", open_executor)
    yield
    close_workload()
