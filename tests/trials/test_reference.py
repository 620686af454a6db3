"""A probe is the user's own run, started afresh, whatever habits their code has and whatever ran before."""

import itertools
import sys

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch import nn

from optadvisor.errors import InputError
from optadvisor.execution.interface import Job, Watch
from optadvisor.execution.local import LocalExecutor
from optadvisor.targets.model_file.workload import close_workload
from optadvisor.targets.source import Objects, Source
from optadvisor.trials.inspection import inspect_workload
from optadvisor.trials.loop import run_cohort
from optadvisor.trials.values import Cohort, Schedule, Trial
from tests.loaded import SLOT, trial

STEPS = 14
# The batches are in a fixed order, so that the plain loop needs none of our seeding.
BASE = """
import copy, itertools
def train_dataloader(): return DataLoader(TensorDataset(X[:80], Y[:80]), 16)
def val_dataloader(): return [(X[at : at + 16], Y[at : at + 16]) for at in range(900, 948, 16)]
def adding(term, inner):
    return lambda model, batch: inner(model, batch) + term(model, batch)
def changing(change, inner):
    def make():
        change(model := inner())
        return model
    return make
"""
HABITS = {
    "lambda": """
def change(model):
    model[0].twice = lambda x: model[1](model[0](x))
make_model = changing(change, make_model)
compute_loss = adding(lambda m, b: m[0].twice(b[0]).square().mean(), compute_loss)""",
    "hook": """
def change(model):
    model[1].seen = seen = {}
    model[1].register_forward_hook(lambda module, inputs, output: seen.update(hidden=output))
make_model = changing(change, make_model)
compute_loss = adding(lambda m, b: m[1].seen["hidden"].abs().mean(), compute_loss)""",
    "global counter": """
step = 0
def ramp(model, batch):
    global step
    step += model.training
    return step / 10 * model[0].weight.square().sum()
compute_loss = adding(ramp, compute_loss)""",
    "closure": """
def counted():
    calls = 0
    def term(model, batch):
        nonlocal calls
        calls += 1
        return (calls > 8) * model[2].weight.square().sum()
    return term
compute_loss = adding(counted(), compute_loss)""",
    "iterator": """
clock = itertools.count()
compute_loss = adding(lambda m, b: (next(clock) > 8) * m[4].weight.square().sum(), compute_loss)""",
    "teacher": """
teacher = nn.Linear(6, 16).requires_grad_(False)
def distil(model, batch):
    teacher.weight.data.lerp_(model[0].weight.data, 0.2)
    return (teacher(batch[0]) - model[0](batch[0])).square().mean()
compute_loss = adding(distil, compute_loss)""",
    "helper module": """
import counting_helper
compute_loss = adding(lambda m, b: counting_helper.tick() * m[0].bias.square().sum(), compute_loss)""",
    "late state": """
best = {}
def remember(model, batch):
    if torch.equal(batch[0], X[64:80]):
        best["bias"] = model[2].bias.detach().clone() + 1
    return (model[2].bias - best.get("bias", 0)).square().sum()
compute_loss = adding(remember, compute_loss)""",
    "curriculum": """
progress = [0]
def train_dataloader():
    for at in range(0, 80, 16):
        yield X[at : at + 16] * min(1, 0.2 + progress[0] / 10), Y[at : at + 16]
def advance(model, batch):
    progress[0] += model.training
    return 0
compute_loss = adding(advance, compute_loss)""",
    "global model": "NET = make_model()\ndef make_model(): return NET",
    "state in the model": """
def carry(model, batch):
    before, model[3].last = getattr(model[3], "last", 0), model(batch[0]).mean()
    term, model[3].last = (model[3].last - before).square(), model[3].last.detach()
    return term
compute_loss = adding(carry, compute_loss)""",
    "batch norm": "make_model = changing(lambda model: model.append(nn.BatchNorm1d(1)), make_model)",
}
TRIALS = [
    Trial(
        settings=trial("sgd", lr=lr).settings.model_copy(
            update={"schedule": Schedule(shape="constant", warmup=0)}
        ),
        steps=STEPS,
        seed=0,
    )
    for lr in (0.002, 0.005, 0.01, 0.02)
]


def code_of(habits):
    return BASE + "\n".join(HABITS[name] for name in HABITS if name in habits)


def plain_run(path, lr):
    sys.modules.pop("counting_helper", None)
    torch.manual_seed(0)
    exec(compile(path.read_text(), str(path), "exec"), names := {"__name__": "plain"})
    sys.modules.pop("counting_helper", None)
    torch.manual_seed(0)
    model = names["make_model"]()
    optimizer, losses = torch.optim.SGD(model.parameters(), lr), []
    for batch in itertools.islice((b for _ in range(9) for b in names["train_dataloader"]()), STEPS):
        optimizer.zero_grad()
        (loss := names["compute_loss"](model, batch)).backward()
        optimizer.step()
        losses.append(loss.item())
    with torch.no_grad():
        held_out = [names["compute_loss"](model.eval(), batch).item() for batch in names["val_dataloader"]()]
    return [*losses, sum(held_out) / len(held_out)]


@pytest.fixture(autouse=True)
def helper(tmp_path):
    (tmp_path / "counting_helper.py").write_text(
        "calls = 0\ndef tick():\n    global calls\n    calls += 1\n    return calls"
    )


def assert_plain(path, trials, outcomes):
    for each, outcome in zip(trials, outcomes, strict=True):
        assert outcome.status == "ok", outcome.reason
        assert [*outcome.losses, outcome.score] == pytest.approx(plain_run(path, each.settings.lr), rel=1e-3)


@pytest.mark.parametrize("habit", HABITS)
def test_each_habit(load, habit):
    loaded = load(code_of({habit}))
    outcomes = loaded.train(*TRIALS[:3], lanes=loaded.profile.lanes > 1)
    assert_plain(loaded.source.path, TRIALS[:3], outcomes)


@settings(
    max_examples=12, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    habits=st.sets(st.sampled_from(sorted(HABITS)), min_size=2),
    order=st.permutations(TRIALS),
    before=st.integers(0, 30),
)
def test_any_mix_of_habits_equals_a_plain_loop_whatever_ran_before(load, habits, order, before):
    loaded = load(code_of(habits))
    loaded.train(trial("muon", lr=0.1, steps=before, seed=5))
    assert_plain(loaded.source.path, order[:2], loaded.train(*order[:2], lanes=loaded.profile.lanes > 1))


def test_so_it_does_on_two_workers(load):
    loaded = load(code_of(set(HABITS) - {"iterator"}))
    cohorts = [Cohort(trials=[each], lanes=False, held_out_batches=8) for each in TRIALS]
    jobs = [
        Job("optadvisor.trials.loop:run_cohort", (loaded.source, 0, loaded.profile, each)) for each in cohorts
    ]
    executor = LocalExecutor(["cpu", "cpu"])
    try:
        results = dict(executor.run(jobs, Watch()))
    finally:
        executor.close()
    assert_plain(loaded.source.path, TRIALS, [results[index][0] for index in range(len(jobs))])


@pytest.mark.parametrize(
    ("habit", "start", "has_lanes"),
    [
        ("lambda", "cached", True),
        ("hook", "cached", False),
        ("teacher", "restored", False),
        ("iterator", "reloaded", False),
    ],
)
def test_only_an_unusual_model_is_slower(load, habit, start, has_lanes):
    profile = load(code_of({habit})).profile
    assert (profile.start, profile.lanes > 1) == (start, has_lanes)


def on_objects(path, trials):
    torch.manual_seed(0)
    exec(compile(path.read_text(), str(path), "exec"), names := {"__name__": "notebook"})
    objects = Objects(Source(target="your model", in_memory=True), names)
    try:
        profile = inspect_workload(SLOT, objects, 0)
        return names, run_cohort(
            SLOT, objects, 0, profile, Cohort(trials=trials, lanes=False, held_out_batches=8)
        )
    finally:
        close_workload()


def test_objects_start_afresh_too_and_are_left_as_they_were(model_file):
    path = model_file(code_of(set(HABITS) - {"iterator", "helper module"}))
    names, outcomes = on_objects(path, TRIALS[:2])
    assert_plain(path, TRIALS[:2], outcomes)
    torch.manual_seed(0)
    exec(path.read_text(), fresh := {})
    assert (names["step"], names["progress"], names["best"]) == (0, [0], {})
    for name in ("NET", "teacher"):
        torch.testing.assert_close(names[name].state_dict(), fresh[name].state_dict(), rtol=0, atol=0)
    assert not hasattr(names["NET"][3], "last")


def test_objects_whose_state_cannot_be_put_back_are_refused(model_file):
    with pytest.raises(InputError, match=r"iterator.*Give a model file"):
        on_objects(model_file(code_of({"iterator"})), TRIALS[:1])


def test_frozen_weights_are_not_copied(load, monkeypatch):
    copies, clone = [], torch.Tensor.clone
    monkeypatch.setattr(
        torch.Tensor, "clone", lambda self, **how: copies.append(self.numel()) or clone(self, **how)
    )
    loaded = load(
        """
        TABLE = nn.Embedding.from_pretrained(torch.ones(1_500_000, 6))
        def make_model(): return nn.ModuleList([TABLE, nn.Linear(6, 1)])
        def compute_loss(m, b): return (m[1](b[0] * m[0](b[0].argmax(1))) - b[1]).square().mean()
        """
    )
    assert loaded.train()[0].status == "ok"
    assert loaded.workload.new_model(1)[0] is loaded.names["TABLE"]
    assert max(copies) < 100_000


def test_a_pretrained_part_is_trained_in_training_mode_unless_it_is_frozen(load):
    loaded = load(
        """
        class Encoder(nn.Sequential):
            @classmethod
            def from_pretrained(cls): return cls(nn.Linear(6, 6), nn.Dropout()).eval()
        def make_model():
            frozen = Encoder.from_pretrained().requires_grad_(False)
            return nn.Sequential(frozen, Encoder.from_pretrained(), nn.Linear(6, 1))
        """
    )
    model = loaded.workload.new_model(0)
    assert [each.training for each in model.modules() if isinstance(each, nn.Dropout)] == [False, True]
