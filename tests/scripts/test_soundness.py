"""A script's measurement must mean something, as a model file's must."""

import pytest

from optadvisor.errors import InputError

UNEVALUATED = """
    for epoch in range(12):
        for x, y in loader:
            learn(x, y)
"""


def test_without_an_evaluation_examples_are_set_aside(script):
    memorises = "\n    Y.normal_()\n    model[0], model[2] = nn.Linear(6, 256), nn.Linear(256, 16)"
    job = script(
        f"{memorises}\n    optimizer = torch.optim.Adam(model.parameters())"
        + UNEVALUATED.replace("12", "60"),
        epochs=60,
    )
    assert job.profile.held_out == "examples"
    outcome = job.probe("adamw", lr=0.02)
    assert outcome.steps == 600
    assert sum(outcome.losses[-10:]) / 10 < 0.7
    assert outcome.score > 1


def test_a_probe_that_has_learned_only_the_mean_shows_it(script):
    job = script(UNEVALUATED, epochs=12)
    assert job.probe(steps=60).gain_over_constant > 0.5
    assert job.profile.collapsed_loss > 1
    blind = script("\n    X.zero_()" + UNEVALUATED, epochs=12)
    assert blind.probe(steps=60).gain_over_constant < 0.001


def test_a_loss_that_collapse_can_lower_is_measured(script):
    job = script(
        """
        import copy
        teacher = copy.deepcopy(model).requires_grad_(False)
        for step in range(40):
            learn(X, teacher(X + torch.randn_like(X)))
            for ours, theirs in zip(model.parameters(), teacher.parameters()):
                theirs.lerp_(ours.detach(), 0.1)
        """,
        steps=40,
    )
    assert job.profile.collapsed_loss == 0


def test_an_opponent_under_one_optimizer_is_refused(script):
    code = """
        critic = nn.Linear(1, 1)
        optimizer.add_param_group({"params": critic.parameters()})
        for x, y in [*loader] * 2:
            frozen = {name: weight.detach() for name, weight in critic.named_parameters()}
            fooled = torch.func.functional_call(critic, frozen, model(x))
            (critic(model(x).detach()) - critic(y) - fooled).mean().backward()
            optimizer.step()
    """
    with pytest.raises(InputError, match="--score"):
        script(code, steps=20)


def test_a_score_with_no_loss_beside_it_can_still_be_seen_to_run_the_wrong_way(script):
    job = script(UNEVALUATED + "        print('hits', 1 / evaluate())", epochs=12, score="hits")
    untrained, trained = job.probe(steps=0), job.probe(steps=40)
    assert trained.held_out_loss < untrained.held_out_loss
    assert trained.score > untrained.score
