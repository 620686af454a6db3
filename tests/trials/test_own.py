"""The user's own optimizers race like ours."""

import pytest
import torch

from optadvisor.errors import InputError
from optadvisor.trials.own import describe_classes
from optadvisor.trials.values import Schedule, Settings, Trial
from tests.loaded import SLOT

CANDIDATES = """
class Signed(torch.optim.Optimizer):
    def __init__(self, params, lr=0.01, power=0.0):
        super().__init__(params, {"lr": lr, "power": power})
    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for w in group["params"]:
                w -= group["lr"] * w.grad.sign() * w.grad.abs() ** group["power"]
def candidates(model):
    groups = [{"params": model[:4].parameters()}, {"params": model[4].parameters(), "lr": 0.002, "power": 1.0}]
    return {"Signed": Signed(groups, power=0.5), "AdamW": torch.optim.AdamW}
"""


def test_a_candidate_trains_as_the_user_built_it(load):
    loaded = load(CANDIDATES)
    signed, adamw = loaded.profile.own_candidates
    assert [(own.id, own.decay, own.state_size) for own in (signed, adamw)] == [
        ("signed", "none", 0),
        ("own-adamw", "decoupled", 2),
    ]
    model = loaded.workload.new_model(0)
    optimizer, expected = loaded.names["candidates"](model)["Signed"], []
    for batch in loaded.batches(8):
        optimizer.zero_grad()
        (loss := loaded.names["compute_loss"](model, batch)).backward()
        optimizer.step()
        expected.append(loss.item())
    hyperparameters = {"lr": signed.probe.start_lr, **signed.probe.settings}
    settings = Settings(
        optimizer="signed", hyperparameters=hyperparameters, schedule=Schedule(shape="constant", warmup=0)
    )
    assert loaded.train(Trial(settings=settings, steps=8, seed=0), lanes=True)[0].losses == tuple(expected)


@pytest.mark.parametrize(
    ("name", "decay"),
    [
        ("timm.optim:AdaBelief", "decoupled"),
        ("pytorch_optimizer:Lion", "decoupled"),
        ("torch.optim:Adam", "coupled"),
    ],
)
def test_a_class_is_described_by_trying_it(load, name, decay):
    before = torch.get_rng_state()
    (own,) = describe_classes(SLOT, load().source, [name])
    assert (own.id, own.origin, own.decay) == (name, "user", decay) and own.state_size >= 1
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    ("name", "cause"),
    [("torch.nn:Linear", "not a subclass"), ("no.such:Thing", "No module"), ("torch.optim:LBFGS", "closure")],
)
def test_what_cannot_race_is_named(load, name, cause):
    with pytest.raises(InputError, match=cause):
        describe_classes(SLOT, load().source, [name])
