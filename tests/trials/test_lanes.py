"""Speed never changes what is measured."""

import pytest

from optadvisor.catalog.cards import all_cards
from optadvisor.trials.values import Schedule
from tests.loaded import trial

LAYERED = "def make_model(): return nn.Sequential(nn.Linear(6, 16), {}, nn.Linear(16, 1))"
BATCHED = {
    "plain": "",
    "batch norm": LAYERED.format("nn.BatchNorm1d(16), nn.ReLU()"),
    "dropout": LAYERED.format("nn.Dropout(0.3), nn.ReLU()"),
    "float64": "X, Y = X.double(), Y.double()\n_m = make_model\ndef make_model(): return _m().double()",
    "accumulation and clipping": "ACCUMULATE = 3\nCLIP_GRAD_NORM = 0.1",
    "groups": "def param_groups(model): return [{'params': model[0].parameters(), 'lr_scale': 0.1}]",
    "own score": "def evaluate(model, batches): return sum((model(x) - y).abs().mean().item() for x, y in batches)",
}
NOT_BATCHED = {
    "item": "def compute_loss(m, b):\n    loss = (m(b[0]) - b[1]).square().mean()\n    return loss / (1 + loss.item())",
    "sparse": "def make_model(): return nn.Sequential(nn.Embedding(6, 4, sparse=True), nn.Linear(4, 1))\n"
    "def compute_loss(m, b): return (m(b[0].argmax(1)) - b[1]).square().mean()",
    "packed LSTM": "def make_model(): return nn.LSTM(1, 4)\n"
    "def compute_loss(m, b):\n"
    "    packed = nn.utils.rnn.pack_sequence([x[: 6 - i // 4, None] for i, x in enumerate(b[0])])\n"
    "    return (m(packed)[1][0][0, :, :1] - b[1]).square().mean()",
    "replaces its weights": "def compute_loss(m, b):\n    m[0].weight.data = m[0].weight.data.clamp(-0.3, 0.3)\n"
    "    return (m(b[0]) - b[1]).square().mean()",
}
TRIALS = [
    trial(lr=0.003, weight_decay=0.1),
    trial(lr=0.02, weight_decay=0.5),
    trial("muon"),
    trial("nag", lr=0.03),
]


def assert_same(found, expected, tolerance=2e-4):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.status == theirs.status == "ok", ours.reason
        assert (*ours.losses, ours.score) == pytest.approx((*theirs.losses, theirs.score), rel=tolerance)
        assert ours.steps == theirs.steps


@pytest.mark.parametrize("changes", BATCHED.values(), ids=BATCHED)
def test_lanes_equal_the_plain_loop(load, changes):
    loaded = load(changes)
    assert loaded.profile.lanes > 1
    # A bias before BatchNorm has only rounding for a gradient, which Adam blows up to whole steps.
    assert_same(
        loaded.train(*TRIALS, lanes=True), loaded.train(*TRIALS), 2e-2 if "BatchNorm" in changes else 2e-4
    )


@pytest.mark.parametrize("changes", NOT_BATCHED.values(), ids=NOT_BATCHED)
def test_a_model_that_cannot_be_batched_runs_alone_unasked(load, changes):
    loaded = load(changes)
    assert loaded.profile.lanes <= 1
    assert_same(loaded.train(TRIALS[1], lanes=loaded.profile.lanes == 1), loaded.train(TRIALS[1]))


def test_every_optimizer_is_the_same_in_lanes(load):
    loaded = load(BATCHED["float64"])
    for known in all_cards().values():
        pair = [trial(known.id, lr=known.probe.start_lr * factor) for factor in (0.5, 1)]
        # SOAP's first basis is arbitrary where a gradient has less than full rank.
        assert_same(
            loaded.train(*pair, lanes=True), loaded.train(*pair), 5e-2 if known.state_size > 4 else 1e-6
        )


def test_lanes_of_one_optimizer_may_differ_in_their_schedule(load):
    loaded, first = load(""), trial(lr=0.02)
    slow = first.settings.model_copy(update={"schedule": Schedule(warmup=0.5)})
    pair = first, first.model_copy(update={"settings": slow})
    assert_same(loaded.train(*pair, lanes=True), loaded.train(*pair))


def test_a_diverged_lane_leaves_the_others_alone(load):
    loaded = load(LAYERED.format("nn.ReLU()"))
    wild, calm = loaded.train(trial("nag", lr=1e4, steps=40), trial("nag", lr=0.01, steps=40), lanes=True)
    assert wild.status == "diverged"
    assert_same([calm], loaded.train(trial("nag", lr=0.01, steps=40)))
