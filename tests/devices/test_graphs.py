"""A replayed step is used only where it equals the eager one."""

import pytest
import torch

from optadvisor.catalog.cards import all_cards
from optadvisor.trials import graphs
from optadvisor.trials.lanes import LaneLearner
from optadvisor.trials.plain import PlainLearner
from tests.loaded import trial
from tests.trials.test_lanes import BATCHED, assert_same

STEPS = 22
LOSS = "def compute_loss(m, b):\n    {}\n    return (m(b[0]) * factor - b[1]).square().mean()"
HIDDEN = """
class Hiding:
    def __init__(self, parts): self.__parts = parts
    def __getitem__(self, at): return self.__parts[at]
    def to(self, device): return Hiding([part.to(device) for part in self.__parts])
def train_dataloader():
    collate = lambda rows: Hiding(torch.utils.data.default_collate(rows))
    return DataLoader(TensorDataset(X, Y), batch_size=16, shuffle=True, collate_fn=collate)
"""
FROZEN_BY_A_GRAPH = {
    "a global counter": "SEEN = [0]\n" + LOSS.format("SEEN[0] += 1; factor = 1 + (SEEN[0] > 12)"),
    "a counter on the model": LOSS.format("m.seen = getattr(m, 'seen', 0) + 1; factor = 1 + (m.seen > 12)"),
    "Python's generator": "import random\nOWN = random.Random(0)\n"
    + LOSS.format("factor = 1 + (OWN.random() < 0.2)"),
    "numpy's generator": "import numpy\nOWN = numpy.random.default_rng(0)\n"
    + LOSS.format("factor = OWN.random()"),
    "a branch on the batch": LOSS.format("factor = 2 if b[1][0] > 4 else 1"),
    "a look at the batch": LOSS.format("factor = 2 if b[1].tolist()[0][0] > 4 else 1"),
    "a mask": LOSS.format("factor = 1 + (len(b[1][b[1] > 5]) > 0)"),
    "packed lengths": LOSS.format(
        "lengths = 5 + (b[1][:, 0] > 6).long().cpu(); "
        "factor = nn.utils.rnn.pack_padded_sequence(b[0], lengths, True, False).data.abs().mean()"
    ),
    "a batch that hides its tensors": HIDDEN,
}
REPLAYED = {
    **{name: BATCHED[name] for name in ("plain", "dropout", "accumulation and clipping")},
    "batch norm": BATCHED["batch norm"].replace("(6, 16)", "(6, 16, bias=False)"),
    "noise": LOSS.format("factor = 1 + torch.randn_like(b[1]) / 4"),
    "edits its batch": LOSS.format(
        "b[0].mul_(2); b[1].squeeze_(1).unsqueeze_(1); factor = b.pop() * 0 + 1; b.append(factor)"
    ),
}


@pytest.fixture(params=["captured", "taped"])
def replays(request, monkeypatch):
    """The names of the work that was replayed, by a CUDA graph or by the CPU's tape."""
    if request.param == "captured":
        request.getfixturevalue("cuda")
    monkeypatch.setattr(graphs, "FEWEST_STEPS", {"cpu": 16, "cuda": 16})
    seen, call = set(), graphs.Graph.__call__

    def noting(graph):
        call(graph)
        if graph._replay and graph._runs > 2:
            seen.add("update" if hasattr(graph._work, "__self__") else "backward")

    monkeypatch.setattr(graphs.Graph, "__call__", noting)
    return seen


@pytest.mark.parametrize("changes", FROZEN_BY_A_GRAPH.values(), ids=FROZEN_BY_A_GRAPH)
def test_what_a_graph_would_freeze_is_never_replayed(replays, load, changes):
    loaded, probe = load(changes), trial(steps=STEPS)
    assert_same(loaded.train(probe, lanes=loaded.profile.lanes > 0), loaded.train(probe), 1e-3)
    assert "backward" not in replays


@pytest.mark.parametrize("changes", REPLAYED.values(), ids=REPLAYED)
def test_the_whole_step_is_replayed_and_equals_the_plain_loop(replays, load, changes):
    loaded, pair = load(changes), [trial(lr=lr, steps=STEPS, weight_decay=0.1) for lr in (0.003, 0.01)]
    assert loaded.profile.lanes > 1
    assert_same(loaded.train(*pair, lanes=True), loaded.train(*pair), 1e-3)
    assert replays == {"backward", "update"}


def test_every_rule_is_replayed_as_it_runs_eagerly(replays, load, monkeypatch):
    loaded = load(BATCHED["float64"])
    trials = [
        trial(each.id, each.probe.start_lr * share, 16) for each in all_cards().values() for share in (0.5, 1)
    ]
    proofs, prove = [], graphs.Graph._prove
    monkeypatch.setattr(graphs.Graph, "_prove", lambda g, tape: (prove(g, tape), proofs.append(g._replay)))
    found = loaded.train(*trials, lanes=True)
    assert len(proofs) > len(all_cards()) and all(proofs)
    monkeypatch.setattr(graphs, "FEWEST_STEPS", {})
    for ours, eager, one in zip(found, loaded.train(*trials, lanes=True), trials, strict=True):
        # Muon's bfloat16 on a GPU, and SOAP's arbitrary first basis, magnify rounding.
        assert_same([ours], [eager], 5e-2 if all_cards()[one.settings.optimizer].probe.hidden_group else 1e-4)


def test_a_replay_that_later_differs_is_caught_and_the_trial_runs_plainly(replays, load):
    # State that no snapshot reaches, and that acts only after the first proof.
    loaded = load("import os\n" + LOSS.format("factor = 1 + ('LATE' in os.environ)"))
    learner = LaneLearner(loaded.workload, loaded.profile, loaded.workload.new_model(0), [trial(steps=STEPS)])
    batches = loaded.batches(STEPS)
    for batch in batches[:6]:
        learner.step([batch])
    with pytest.MonkeyPatch.context() as later, pytest.raises(RuntimeError, match="no longer equal"):
        later.setenv("LATE", "1")
        for batch in batches[6:]:
            learner.step([batch])


@pytest.mark.parametrize("optimizer", ["adamw", "muon", "prodigy"])
def test_a_step_does_not_wait_for_the_device(cuda, load, optimizer):
    loaded, probe = load("CLIP_GRAD_NORM = 1"), trial(optimizer, steps=100)
    workload, batches = loaded.workload, loaded.batches(10)
    for kind, trials in ((LaneLearner, [probe, probe]), (PlainLearner, probe)):
        learner = kind(workload, loaded.profile, workload.new_model(0), trials)
        for batch in batches[:6]:
            learner.step([batch])
        with graphs.noting_waits(workload.device) as waits:
            for batch in batches[6:]:
                learner.step([batch])
        assert not waits
    with graphs.noting_waits(workload.device) as waits:
        torch.ones(1, device=workload.device).item()
    assert waits


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_lanes_work_under_autocast(cuda, load, dtype):
    loaded = load(f"AUTOCAST = torch.{dtype}")
    trials = [trial(lr=lr, steps=STEPS) for lr in (0.003, 0.01)]
    assert loaded.profile.lanes > 1
    assert_same(loaded.train(*trials, lanes=True), loaded.train(*trials), 3e-2)


def test_a_lane_whose_gradients_overflow_float16_is_trained_again_alone(cuda, load):
    loaded = load("AUTOCAST = torch.float16")
    trials = [trial("nag", lr=lr, steps=STEPS) for lr in (0.001, 1.0)]
    (calm, wild), (_, alone) = loaded.train(*trials, lanes=True), loaded.train(*trials)
    assert calm.status == "ok" and wild.losses == pytest.approx(alone.losses, rel=0, abs=0, nan_ok=True)
