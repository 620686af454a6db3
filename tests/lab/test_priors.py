import shlex
import subprocess
import sys
from importlib.resources import files
from statistics import fmean

import pytest

from optadvisor.catalog.cards import all_cards
from optadvisor.catalog.priors import prior, survey
from optadvisor.lab.protocols import protocol
from optadvisor.lab.rosenbrock_values import Results


def stored(name):
    return Results.model_validate_json(
        (files("optadvisor.knowledge") / f"rosenbrock-{name}.json").read_bytes()
    )


def test_every_optimizer_but_muon_has_a_prior_and_none_is_neutral():
    known = {name: prior(name) for name in all_cards()}
    assert [name for name, found in known.items() if found is None] == ["muon"]
    for criterion in ("auc", "behavior", "robustness"):
        penalties = [getattr(found, criterion) for found in known.values() if found]
        assert 0 <= min(penalties) < 0.25 < 0.75 < max(penalties) <= 1
        assert fmean(penalties) == pytest.approx(0.5)


def test_penalties_follow_the_measurements():
    assert prior("yogi").auc < prior("nadam").auc
    assert prior("rprop").behavior < prior("sgd").behavior < prior("lion").behavior
    assert prior("adagrad").robustness < prior("sgd").robustness


def test_a_summary_keeps_the_sources_apart():
    ours, theirs = prior("adamw").summary.split("; ")
    assert "Rosenbrock" in ours
    assert theirs == "the survey calls it oscillating."
    assert "survey" not in prior("lion").summary


@pytest.mark.parametrize("name", ["text", "published"])
def test_the_tables_are_of_the_whole_protocol_and_say_what_made_them(name):
    table, rules = stored(name), protocol(name)
    assert (table.protocol, table.trials, table.starts, table.steps) == (name, 500, 100, 1000)
    assert (table.b, table.final_starts) == ((1, 10, 100, 1000), rules.final_starts)
    assert shlex.split(table.command)[-2:] == ["--seed", str(table.seed)]
    assert {"torch", "optuna"} <= table.versions.keys()
    assert len(survey().benchmarked) == 23
    assert {row.optimizer for row in table.results} >= set(survey().benchmarked)
    assert all(
        row.hyperparameters.keys() == rules.space(row.optimizer).settings.keys() for row in table.results
    )


def test_priors_load_nothing_heavy():
    code = "import sys, optadvisor.catalog.priors as p; p.prior('adam'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "numpy"} & set(loaded.split())
