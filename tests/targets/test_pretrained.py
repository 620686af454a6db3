import pytest
import torch
from torch import nn

from optadvisor.targets.pretrained import notice_pretraining


def network():
    return nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 8))


@pytest.fixture
def trained():
    torch.manual_seed(0)
    model = network()
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(100):
        x = torch.randn(64, 32)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), x[:, :8].argmax(1)).backward()
        optimizer.step()
    return model


@pytest.mark.parametrize(
    "initialise",
    [nn.init.normal_, nn.init.uniform_, nn.init.orthogonal_, nn.init.zeros_, nn.init.trunc_normal_],
)
def test_fresh_weights_are_not_pretrained(initialise):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(500, 32), nn.Conv2d(3, 16, 3), nn.LSTM(32, 32), network())
    for weight in model.parameters():
        if weight.dim() > 1:
            initialise(weight)
    assert notice_pretraining(model.named_parameters()) == (0, False)


def test_trained_weights_are_noticed_unless_only_a_new_head_moves(trained):
    trained[-1] = nn.Linear(64, 4)
    assert notice_pretraining(trained.named_parameters()).share > 0.9
    trained[:-1].requires_grad_(False)
    assert notice_pretraining(trained.named_parameters()) == (0, False)


def test_adapters_are_noticed_whatever_they_are_called(trained):
    trained.requires_grad_(False)
    trained[2].down, trained[2].up = nn.Parameter(torch.randn(4, 64)), nn.Parameter(torch.zeros(64, 4))
    noticed = notice_pretraining(trained.named_parameters())
    assert noticed.adapters and noticed.share > 0.9
