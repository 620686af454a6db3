"""The models and losses that users bring."""

import math

import pytest
import torch

from tests.loaded import trial

MODELS = {
    "global object": "NET = make_model()\ndef make_model(): return NET",
    "lazy": "def make_model(): return nn.Sequential(nn.LazyLinear(8), nn.LazyBatchNorm1d(), nn.LazyLinear(1))",
    "frozen": "_m = make_model\ndef make_model():\n    m = _m(); m[0].requires_grad_(False); return m",
    "tied": "def make_model():\n    a, b = nn.Linear(6, 6), nn.Linear(6, 6); b.weight = a.weight\n"
    "    return nn.Sequential(a, nn.Tanh(), b, nn.Linear(6, 1))",
    "unused": "_m = make_model\ndef make_model():\n    m = _m(); m[0].spare = nn.Linear(3, 3); return m",
    "weight norm": "def make_model(): return nn.Sequential(nn.utils.weight_norm(nn.Linear(6, 8)), nn.Linear(8, 1))",
    "edits its batch": "def compute_loss(m, b): return (m(b[0].mul_(2)) - b[1]).square().mean()",
    "stochastic": "def compute_loss(m, b): return (m(b[0] + torch.randn_like(b[0])) - b[1]).square().mean()",
    "negative": "def compute_loss(m, b): return (m(b[0]) - b[1]).square().mean() - 100",
    "needs gradients": "def compute_loss(m, b):\n    x = b[0].requires_grad_()\n"
    "    return (torch.autograd.grad(m(x).sum(), x, create_graph=True)[0] - 1).square().mean()",
    "training mode only": "def compute_loss(m, b):\n    assert m.training\n    return (m(b[0]) - b[1]).square().mean()",
    "float16 scaler": "AUTOCAST = torch.float16",
    "bfloat16": "AUTOCAST = torch.bfloat16",
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("changes", MODELS.values(), ids=MODELS)
def test_every_trial_starts_alike_and_is_measured(load, changes):
    loaded = load(changes)
    lanes = loaded.profile.lanes > 0
    first = loaded.train(trial(), lanes=lanes)[0]
    loaded.train(trial("muon", lr=0.1), lanes=lanes)
    again = loaded.train(trial(), lanes=lanes)[0]
    assert first.status == "ok", first.reason
    assert (first.losses, first.score) == (again.losses, again.score)


def test_a_model_that_arrives_in_eval_mode_is_trained(load):
    loaded = load("_m = make_model\ndef make_model(): return _m().eval()")
    assert all(module.training for module in loaded.workload.new_model(0).modules())


def test_a_backbone_kept_in_eval_mode_stays_so_after_validation(load):
    loaded = load(
        "def make_model(): return nn.Sequential(nn.BatchNorm1d(6).eval(), nn.Dropout(), nn.Linear(6, 1))"
    )
    model = loaded.workload.new_model(0)
    with loaded.workload.scoring(model):
        assert not model[1].training
    assert [module.training for module in model] == [False, True, True]
    assert not loaded.profile.batch_norm


def test_roles_come_from_use_not_from_class(load):
    loaded = load(
        """
        class Conv1D(nn.Module):
            def __init__(self):
                super().__init__()
                self.weight, self.bias = nn.Parameter(torch.randn(8, 8) / 3), nn.Parameter(torch.zeros(8))
            def forward(self, x): return torch.addmm(self.bias, x, self.weight)
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.head, self.table, self.mix = nn.Linear(8, 5, bias=False), nn.Embedding(5, 8), Conv1D()
                self.table.weight = self.head.weight
            def forward(self, x): return self.head(self.mix(self.table(x)))
        make_model = Net
        def compute_loss(model, batch):
            tokens = batch[0].argmax(1) % 5
            return nn.functional.cross_entropy(model(tokens), tokens)
        """
    )
    assert [loaded.role(name) for name in ("mix.weight", "head.weight", "mix.bias")] == [
        "hidden",
        "edge",
        "vector",
    ]


def test_a_frozen_trunk_leaves_no_empty_group(load):
    loaded = load("_m = make_model\ndef make_model():\n    m = _m(); m[:4].requires_grad_(False); return m")
    assert [group.names for group in loaded.profile.groups] == [("4.weight",), ("4.bias",)]


def test_param_groups_scale_the_rate(load):
    loaded = load("def param_groups(model): return [{'params': model[0].parameters(), 'lr_scale': 0.1}]")
    scaled = {name for group in loaded.profile.groups if group.lr_scale == 0.1 for name in group.names}
    assert scaled == {"0.weight", "0.bias"}


def test_code_that_raises_on_non_finite_weights_is_a_divergence(load):
    loaded = load(
        "def compute_loss(m, b): return -torch.distributions.Normal(m(b[0]), 1).log_prob(b[1]).mean()"
    )
    wild, calm = loaded.train(trial("sgd", lr=1e6, steps=60), trial(steps=60), lanes=True)
    assert (wild.status, calm.status) == ("diverged", "ok")


def test_an_error_in_training_is_a_failed_trial_with_its_line(load):
    loaded = load(
        "calls = []\n_loss = compute_loss\n"
        "def compute_loss(m, b):\n    calls.append(1)\n    return _loss(m, b) + 0 / (40 - len(calls))"
    )
    (outcome,) = loaded.train(trial(steps=50))
    assert outcome.status == "failed"
    assert "model.py, line" in outcome.reason and "ZeroDivisionError" in outcome.reason


def test_a_skipped_step_under_a_loss_scaler_is_no_divergence(load):
    loaded = load(
        "AUTOCAST = torch.float16\n_loss = compute_loss\ndef compute_loss(m, b): return 50 * _loss(m, b)"
    )
    (outcome,) = loaded.train(trial(steps=40))
    assert outcome.status == "ok" and all(map(math.isfinite, outcome.losses))


def test_the_users_score_is_used_and_turned(load):
    loaded = load("MAXIMIZE = True\ndef evaluate(model, batches): return torch.tensor(float(len(batches)))")
    (outcome,) = loaded.train(folds=True)
    assert (outcome.score, outcome.fold_scores) == (-8, (-1,) * 8)
    assert outcome.held_out_loss > 0


def test_the_users_set_up_races_as_it_is(load):
    loaded = load(
        """
        def configure_optimizers(model, steps):
            optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=1e-3)
            return optimizer, torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
        """,
        steps=12,
    )
    model = loaded.workload.new_model(0)
    optimizer, scheduler = loaded.names["configure_optimizers"](model, 12)
    expected = []
    for batch in loaded.batches(12):
        optimizer.zero_grad()
        (loss := loaded.names["compute_loss"](model, batch)).backward()
        optimizer.step()
        scheduler.step()
        expected.append(loss.item())
    assert loaded.train(trial("current", lr=0.05, weight_decay=1e-3))[0].losses == tuple(expected)
    assert (loaded.profile.current.name, loaded.profile.current.state_size) == ("SGD", 1)
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize(
    "loss",
    [
        "nn.functional.binary_cross_entropy((m(b[0]) * 50).exp().sub(m(b[0]).mul(49).exp()).sigmoid(), b[1].sigmoid())",
        "-torch.distributions.Normal(0, (m(b[0]) * 5).exp(), validate_args=True).log_prob(b[1]).mean()",
        "checked((m(b[0]).exp() - b[1]).square().mean())",
    ],
)
def test_code_that_raises_on_an_overflow_in_the_model_is_a_divergence(load, loss):
    checked = "def checked(loss):\n    assert loss.isfinite()\n    return loss\n"
    loaded = load(f"{checked}def compute_loss(m, b): return {loss}")
    (outcome,) = loaded.train(trial(lr=30, steps=40))
    assert outcome.status == "diverged" and outcome.reason


def test_every_head_is_an_edge_and_experts_are_a_stack(load):
    loaded = load(
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.conv, self.first, self.second = nn.Conv1d(2, 2, 3), nn.Linear(8, 2), nn.Linear(8, 3)
                self.experts = nn.Parameter(torch.randn(9, 8, 6))
        make_model = Net
        def compute_loss(m, b):
            x = b[0] + m.conv(b[0].view(-1, 2, 3)).sum(1)
            hidden = sum(x @ m.experts[expert].T for expert in torch.arange(9))
            return m.first(hidden).square().mean() + m.second(hidden).square().mean()
        """
    )
    kinds = {name: (group.role, group.stacked) for group in loaded.profile.groups for name in group.names}
    assert kinds["first.weight"] == kinds["second.weight"] == ("edge", False)
    assert (kinds["experts"], kinds["conv.weight"]) == (("hidden", True), ("hidden", False))


def test_complex_weights_race(load):
    loaded = load(
        "def make_model(): return nn.Sequential(nn.Linear(6, 4), nn.Linear(4, 1)).to(torch.cfloat)\n"
        "def compute_loss(m, b): return (m(b[0] + 0j).real - b[1]).square().mean()"
    )
    assert loaded.profile.complex_weights
    assert [outcome.status for outcome in loaded.train(trial(), trial("nag"))] == ["ok", "ok"]
