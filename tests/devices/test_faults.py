"""What goes wrong on a GPU and nowhere else."""

import gc
import multiprocessing
import os
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

import pytest
import torch

from optadvisor.errors import InputError
from optadvisor.execution.dispatch import Dispatcher
from optadvisor.execution.inline import InlineExecutor
from optadvisor.execution.interface import Job, Watch
from optadvisor.execution.local import LocalExecutor
from optadvisor.slot import Slot
from optadvisor.targets import batches
from optadvisor.targets.devices import find_device
from optadvisor.targets.faults import is_out_of_memory
from optadvisor.targets.source import find_source, runner_of
from optadvisor.trials import inspection
from optadvisor.trials.values import Cohort
from tests.devices.conftest import REAL
from tests.devices.imitation import DEVICE_ASSERT, limited_memory
from tests.loaded import trial

# The lazy device computes only when it is told to.
STEPPING = """
import torch._lazy
_loss = compute_loss
def compute_loss(m, b):
    if b[0].device.type == "lazy":
        torch._lazy.mark_step()
    return _loss(m, b)
"""
AUTOENCODER = """
def make_model(): return nn.Sequential(nn.Linear(6, 16), nn.Linear(16, 2))
def compute_loss(m, b):
    mean, spread = m(b[0]).chunk(2, 1)
    code = mean + spread.exp() - spread.exp() / 2
    return binary_cross_entropy(code.sigmoid(), (b[1] > 2).float()) + (mean**2).mean()
"""


@pytest.fixture
def race(cli, inline, monkeypatch):
    def run(device, *arguments):
        monkeypatch.setattr(
            "optadvisor.session.runner.open_executor", lambda *_, **__: InlineExecutor(device)
        )
        return cli("recommend", *arguments, "--json").json

    return run


def test_a_whole_race_with_graphs_repeats(cuda, race, model_file):
    first, second = (race(cuda, model_file(), "--budget", "2x") for _ in range(2))
    assert first["verdict"] == "switch" and first["forecast"]["score"] == second["forecast"]["score"]


def test_a_whole_race_on_another_device_gives_the_cpus_answer(foreign, race, model_file):
    arguments = model_file(STEPPING + "STEPS = 60"), "--budget", "2x", "--optimizers", "adamw"
    found, expected = (race(device, *arguments) for device in (foreign, "cpu"))
    assert (
        found["verdict"] == expected["verdict"] and found["cost"]["steps"] == expected["cost"]["steps"] > 60
    )
    assert found["forecast"]["score"] == pytest.approx(expected["forecast"]["score"], rel=0.01)


def test_a_device_side_assert_costs_a_worker_and_the_trial_has_diverged(model_file):
    guilty = "binary_cross_entropy = nn.functional.binary_cross_entropy" if REAL == "cuda" else DEVICE_ASSERT
    source = find_source(model_file(guilty + AUTOENCODER))
    trials = [trial("nag", lr=lr, steps=40) for lr in (0.01, 1e4, 0.02)]
    with closing(LocalExecutor([REAL], preload=runner_of(source).modules)) as executor:
        (profile,) = executor.run_everywhere(Job(runner_of(source).inspect, (source, 0)), Watch())
        cohort = Cohort(trials=trials, lanes=profile.lanes > 1, held_out_batches=2)
        outcomes = dict(Dispatcher(executor, source, 0, profile, print, lambda: None).run([cohort]))[0]
    assert [outcome.status for outcome in outcomes] == ["ok", "diverged", "ok"]
    assert outcomes[1].lost_device == (REAL != "mps")


def test_a_spoiled_caller_is_told_what_to_do():
    with pytest.raises(InputError, match="Give a model file"):
        list(InlineExecutor().run([Job("tests.execution.jobs:retire", ())] * 2, Watch()))


class Graphs:
    def __init__(self, nodes):
        self._nodes = nodes

    def to(self, device):
        return Graphs(self._nodes.to(device))


@dataclass
class MovedInPlace:
    nodes: torch.Tensor

    def to(self, device):
        self.nodes = self.nodes.to(device)


def test_objects_that_move_themselves_do_so_wherever_they_lie(foreign):
    batch = (Graphs(torch.ones(2)), {"inner": [Graphs(torch.ones(2)), MovedInPlace(torch.ones(2))]})
    first, named = batches.copy_to(batch, torch.device(foreign))
    moved = first._nodes, named["inner"][0]._nodes, named["inner"][1].nodes
    assert {tensor.device.type for tensor in moved} == {foreign} and batch[1]["inner"][1].nodes.is_cpu


@pytest.mark.parametrize(
    ("stray", "named"),
    [
        ("WEIGHTS[:1]", "`WEIGHTS` is"),
        ("m.scale", "`m.scale` is"),
        ("torch.ones(16, 1)", "`torch.ones(...)` is"),
    ],
)
def test_a_stray_cpu_tensor_is_named(foreign, load, stray, named):
    changes = "WEIGHTS = torch.ones(3)\ndef compute_loss(m, b):\n    m.scale = WEIGHTS[:1]\n"
    with pytest.raises(InputError) as raised:
        load(changes + f"    return (m(b[0]) * {stray} - b[1]).square().mean()")
    assert all(part in str(raised.value) for part in (named, "--device cpu", "model.py, line"))


@pytest.mark.parametrize(
    "message",
    [
        "CUDA error: out of memory",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
        "CUDA driver error: CUDA_ERROR_OUT_OF_MEMORY",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "MPS backend out of memory (MPS allocated: 17.93 GB, max allowed: 18.13 GB).",
        "Invalid buffer size: 24.00 GB",
        "DefaultCPUAllocator: not enough memory: you tried to allocate 8589934592 bytes.",
        "[WinError 1455] The paging file is too small for this operation to complete.",
    ],
)
def test_out_of_memory_is_known_in_every_spelling(message):
    assert is_out_of_memory(RuntimeError(message))
    assert not is_out_of_memory(RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED"))


@pytest.mark.parametrize("optimizer", ["adamw", "nag"])
def test_a_race_fits_where_the_users_own_run_does(cuda, load, optimizer, monkeypatch, request):
    monkeypatch.setattr("optadvisor.trials.inspection.most_lanes", lambda *_: 0)  # as for a large model
    monkeypatch.setattr("optadvisor.targets.devices.NEGLIGIBLE_BYTES", -1)
    gc.freeze()  # as workers do, so that collecting is quick
    request.addfinalizer(gc.unfreeze)
    width, own = 4096 if cuda == "cuda" else 192, {"adamw": "AdamW({})", "nag": "SGD({}, momentum=0.9)"}
    changes = (
        f"def make_model(): return nn.Sequential(nn.Linear(6, {width}), "
        f"*(nn.Linear({width}, {width}) for _ in range(8)), nn.Linear({width}, 1))\n"
        f"def configure_optimizers(m, steps): return torch.optim.{own[optimizer].format('m.parameters(), 1e-4')}"
    )
    names = load(changes).names

    def users_run():
        model = names["make_model"]().to(cuda)
        theirs = names["configure_optimizers"](model, 3)
        for batch in islice(names["train_dataloader"](), 3):
            theirs.zero_grad()
            names["compute_loss"](model, [part.to(cuda) for part in batch]).backward()
            theirs.step()

    with limited_memory(cuda) as peak:
        users_run()
        needed = peak()
    with limited_memory(cuda, 1.05 * needed):
        outcomes = load(changes).train(*(trial(name, 1e-4, 3) for name in ("current", optimizer, optimizer)))
    assert [outcome.status for outcome in outcomes] == ["ok"] * 3
    assert cuda != "cuda" or 0.5 * needed < outcomes[1].peak_bytes <= 1.05 * needed


def test_held_out_batches_that_would_crowd_the_device_go_there_in_turn(foreign, monkeypatch):
    monkeypatch.setattr(batches, "MOST_BYTES_MOVED", 0)
    moved = batches.copy_all_to([[torch.full((2,), n)] for n in range(3)], torch.device(foreign))
    assert not isinstance(moved, list) and moved[0][0].device.type == foreign
    assert [part.cpu()[0].item() for (part,) in moved[1:]] == [1, 2]


def test_auto_takes_mps_and_float64_batches_are_narrowed_for_it(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "device_count", lambda: 1)
    to = torch.Tensor.to
    monkeypatch.setattr(
        torch.Tensor, "to", lambda x, where, **_: to(x, where) if isinstance(where, torch.dtype) else x
    )
    moved = batches.copy_to([torch.ones(1).double(), torch.ones(1).long()], find_device("auto"))
    assert find_device("auto").type == "mps" and [x.dtype for x in moved] == [torch.float32, torch.int64]


def test_a_model_that_fails_on_an_unasked_mps_races_on_the_cpu(load, monkeypatch):
    inspect = inspection._inspect

    def refusing(slot, *arguments):
        if slot.device == "auto":
            raise InputError("Cannot convert a MPS Tensor to float64 dtype")
        return inspect(slot, *arguments)

    monkeypatch.setattr(inspection, "find_device", lambda name: torch.device("mps"))
    monkeypatch.setattr(inspection, "_inspect", refusing)
    monkeypatch.setattr("tests.loaded.SLOT", Slot("auto", lambda note: None))
    loaded = load()
    assert loaded.profile.device == "cpu" and "float64" in loaded.profile.notes[-1]
    assert loaded.train()[0].status == "ok"


def test_kernels_are_deterministic_in_probes_alone(cuda, load):
    check = "assert torch.get_deterministic_debug_mode() == 2 and not torch.backends.cudnn.benchmark"
    loaded = load(f"_loss = compute_loss\ndef compute_loss(m, b):\n    {check}\n    return _loss(m, b)")
    assert loaded.profile.unrepeatable is None and loaded.train()[0].losses == loaded.train()[0].losses != ()
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.filterwarnings("ignore:put_ does not have")
def test_a_kernel_that_cannot_repeat_is_named_and_still_runs(cuda, load):
    put = "b[1].put_(torch.zeros(1, dtype=torch.long, device=b[1].device), b[1][0].clone())"
    loaded = load(f"_loss = compute_loss\ndef compute_loss(m, b):\n    {put}\n    return _loss(m, b)")
    assert loaded.profile.unrepeatable == "torch has no deterministic form of put_"
    assert loaded.train()[0].status == "ok"


IN_WORKERS = """
import os
SHIFT = torch.randn(1)  # which a worker that ran this file again would draw anew
class Rows(torch.utils.data.Dataset):
    def __init__(self): self.change = lambda x: x + SHIFT
    def __len__(self): return len(X)
    def __getitem__(self, at): return self.change(X[at]), Y[at], SHIFT
def collate(rows): return [*torch.utils.data.default_collate(rows), os.getpid()]
def train_dataloader():
    return DataLoader(Rows(), 16, shuffle=True, num_workers=1, collate_fn=collate, pin_memory=True)
"""


@pytest.mark.parametrize("method", sorted(set(multiprocessing.get_all_start_methods()) - {"fork"}))
def test_loader_workers_are_kept_without_fork(model_file, load, method, monkeypatch):
    from optadvisor.targets.model_file.workload import open_workload

    context = multiprocessing.get_context(method)
    monkeypatch.setattr(multiprocessing, "get_context", lambda: context)
    workload = open_workload(find_source(model_file(IN_WORKERS)), 0, REAL)
    inputs, _, shifts, pid = next(workload.batches(1.0, 0))
    assert pid != os.getpid() and shifts[0] == workload.definition.compute_loss.__globals__["SHIFT"]
    assert inputs.is_pinned() == (REAL == "cuda")
