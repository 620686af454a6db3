"""What must hold for any input. The examples are seeded."""

import ast
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from optadvisor.catalog.cards import all_cards
from optadvisor.errors import InputError
from optadvisor.evidence.behavior import classify
from optadvisor.report.python import python_module
from optadvisor.session.runner import rank
from optadvisor.store.runs import list_runs, open_run
from optadvisor.targets.profile import Blueprint, CurrentSetup
from optadvisor.verdict.recommendation import recommendation_of
from tests.search.simulated import PROFILE, Nature, race

seeded = settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
STORED = Path(__file__).parent / "store" / "format-1" / "runs"
OWN = CurrentSetup(name="SGD", lr=0.01, weight_decay=0, scheduler=None, state_size=0, function="")


@seeded
@given(
    seed=st.integers(0, 1000),
    swing=st.sampled_from([0, 0.5]),
    scale=st.floats(1e-6, 1e6),
    shift=st.floats(-100, 100),
    end=st.sampled_from([math.nan, math.inf]),
)
def test_behaviour_ignores_scale_and_shift_but_not_a_non_finite_end(seed, swing, scale, shift, end):
    steps = np.arange(400)
    curve = (
        3 * np.exp(-steps / 40) + swing * np.sin(steps / 4) + np.random.default_rng(seed).normal(0, 0.02, 400)
    )
    changed = scale * (curve + shift)
    assert (
        classify([changed]).behavior
        == classify([curve]).behavior
        == ("oscillating" if swing else "asymptotic")
    )
    assert classify([[*changed, *[end] * 5]]).behavior == "diverged"


@settings(seeded, max_examples=25)
@given(
    runs=st.floats(0.05, 14),
    steps=st.integers(1, 3000),
    steps_per_epoch=st.integers(1, 2000),
    current=st.sampled_from([None, OWN]),
    nature=st.builds(
        Nature,
        rate=st.sampled_from([1e-6, 0.02, 50]),
        diverges_from=st.sampled_from([1e-9, 0.01, 1e9]),
        overfits=st.sampled_from([0, 1]),
    ),
)
def test_a_step_budget_is_never_exceeded(runs, nature, **facts):
    advice = race({}, runs, PROFILE.model_copy(update=facts), others=nature)
    assert advice.cost.steps <= runs * facts["steps"] + 1e-6


@settings(seeded, max_examples=15)
@given(
    steps=st.integers(30, 600),
    probes=st.floats(8, 30),
    current=st.sampled_from([None, OWN]),
    rate=st.sampled_from([1e-5, 0.02, 5]),
    optimizers=st.sampled_from([(), tuple(sorted(all_cards())[:12])]),
)
def test_a_budget_of_eight_probes_always_ends_in_a_forecast(probes, rate, optimizers, **facts):
    nature, profile = Nature(rate=rate, sharpness=0.01), PROFILE.model_copy(update=facts)
    advice = race({}, probes * 30 / profile.steps, profile, others=nature, optimizers=optimizers)
    assert advice.forecast.low <= advice.forecast.score <= advice.forecast.high


@seeded
@given(st.data())
def test_a_run_cut_at_any_byte_is_named_and_hides_no_other(private_home, data):
    shutil.copytree(STORED, private_home / "runs", dirs_exist_ok=True)
    (whole,) = STORED.iterdir()
    cut = shutil.copytree(whole, private_home / "runs" / "cut", dirs_exist_ok=True)
    path = data.draw(st.sampled_from(sorted(cut.glob("*.json"))))
    content = path.read_bytes().rstrip()
    path.write_bytes(content[: data.draw(st.integers(0, len(content) - 1))])

    assert {run.id: run.status for run in list_runs()}[whole.name] == "finished"
    with pytest.raises(InputError, match="damaged"):
        run = open_run("cut")
        run.advice()
        rank(run)


@seeded
@given(name=st.text(min_size=1), path=st.text(min_size=1), optimizer=st.sampled_from(["muon", "current"]))
def test_any_parameter_name_or_path_stays_text_in_an_export(advice, name, path, optimizer):
    def exported(name, path):
        group = PROFILE.groups[0].model_copy(update={"names": (name,)})
        blueprint = Blueprint(constructor="torch.optim:SGD", arguments={}, groups=[{"params": [name]}])
        current = OWN.model_copy(update={"name": name.replace("\0", ""), "blueprint": blueprint})
        profile = advice.profile.model_copy(update={"groups": (group,), "current": current})
        source = advice.request.source.model_copy(update={"target": f"/{path}.py", "arguments": (path,)})
        changed = advice.model_copy(
            update={"profile": profile, "request": advice.request.model_copy(update={"source": source})}
        )
        chosen = next(entry.settings for entry in advice.candidates if entry.optimizer == optimizer)
        return list(ast.walk(ast.parse(python_module(changed, recommendation_of(chosen, None, profile)))))

    nodes = exported(name, path)
    assert list(map(type, nodes)) == list(map(type, exported("weight", "model")))
    assert name in [getattr(node, "value", None) for node in nodes]


@pytest.fixture(scope="module")
def advice():
    return race({"muon": Nature()}, profile=PROFILE.model_copy(update={"current": OWN}))
