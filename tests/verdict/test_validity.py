"""Nothing is ranked on a measurement that means nothing."""

import pytest

from optadvisor.errors import InputError
from optadvisor.trials.observation import Observation
from optadvisor.trials.values import Outcome
from optadvisor.verdict.validity import COLLAPSES, CONSTANT, LEAKS, doubt, refuse_meaningless
from tests.loaded import trial

TRIALS = [trial(steps=0), *(trial(lr=lr, steps=60) for lr in (0.003, 0.01, 0.03))]
FIT = "def evaluate(m, batches): return {} torch.cat([(m(x) - y).abs() for x, y in batches]).mean()\n"
SIAMESE = """
def make_model(): return nn.Sequential(nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 8)), nn.Linear(8, 8))
def compute_loss(m, b):
    first, second = (m[0](b[0] + 0.5 * torch.randn_like(b[0])) for _ in range(2))
    return {}
"""
OPPONENTS = {
    "frozen critic": """
def compute_loss(m, b):
    fake, critic = m[:2](b[0]), m[2:].requires_grad_(False)
    fooled = critic(fake).mean()
    return critic.requires_grad_(True)(fake.detach()).mean() - fooled""",
    "reversed gradient": """
class Reverse(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.view_as(x))
    backward = staticmethod(lambda context, gradient: -0.3 * gradient)
def compute_loss(m, b): return (m[2:](Reverse.apply(m[:2](b[0]))) - b[1]).square().mean()""",
}


def observed(loaded):
    return [Observation(each, loaded.train(each)[0], "search") for each in TRIALS], loaded.profile


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ("", None),
        ("Y = 5 + torch.randn(1000, 1, generator=_generator)", CONSTANT),
        (SIAMESE.format("1 - torch.cosine_similarity(m[1](first), second.detach()).mean()"), COLLAPSES),
        (SIAMESE.format("nn.functional.cross_entropy(first @ second.T, torch.arange(len(first)))"), None),
        ("def train_dataloader(): return ((X[i], Y[i]) for i in torch.randperm(1000).split(20))", LEAKS),
    ],
    ids=["sound", "noise", "collapse", "contrastive", "leak"],
)
def test_doubts(load, changes, cause):
    assert doubt(*observed(load(changes)), "adamw") == cause


def test_a_winner_far_behind_a_shorter_probe_is_doubted(load):
    def seen(optimizer, steps, score):
        return Observation(
            trial(optimizer, steps=steps), Outcome(status="ok", steps=steps, score=score), "search"
        )

    profile = load().profile
    assert "NAG" in doubt([seen("nag", 12, 67), seen("adamw", 60, 3e4)], profile, "adamw")
    assert doubt([seen("nag", 12, 67), seen("adamw", 60, 75)], profile, "adamw") is None


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (FIT.format("-"), "set MAXIMIZE"),
        (FIT.format("") + "MAXIMIZE = True", "remove MAXIMIZE"),
        ("def evaluate(m, batches): return float('nan')", "evaluate gave no finite score"),
    ],
)
def test_a_faulty_score_is_refused(load, changes, cause):
    with pytest.raises(InputError, match=cause):
        refuse_meaningless(*observed(load(changes)))


def test_a_dict_of_scores_ranks_by_its_first(load):
    loaded = load("MAXIMIZE = True\ndef evaluate(m, batches): return {'fit': torch.tensor(0.5), 'size': 7}")
    observations, profile = observed(loaded)
    refuse_meaningless(observations, profile)
    assert (observations[1].score, observations[1].outcome.other_scores) == (-0.5, {"fit": 0.5, "size": 7})
    assert profile.score_name == "fit"


@pytest.mark.parametrize("changes", OPPONENTS.values(), ids=OPPONENTS)
def test_a_loss_with_an_opponent_needs_a_score(load, changes):
    with pytest.raises(InputError, match=r"does not measure progress.*evaluate"):
        load(changes)
    assert load(f"{changes}\n{FIT.format('')}").train()[0].status == "ok"
