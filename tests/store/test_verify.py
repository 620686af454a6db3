"""Settling a doubt at full length."""

import json
import threading

import pytest

import optadvisor
from optadvisor.events import Progress
from optadvisor.session.events import TrialEnded, Verifying
from optadvisor.session.runner import Session
from optadvisor.store.runs import open_run

pytestmark = pytest.mark.usefixtures("inline")


@pytest.fixture
def raced(model_file):
    return optadvisor.recommend(
        model_file("STEPS = 60"), budget="4x", optimizers="adamw,muon", progress=False
    )


def full_length_trials(run):
    seen = [each for record in open_run(run).records() for each in record.observations]
    return [each.trial for each in seen if each.purpose == "verify"], [
        each.trial for each in seen if each.purpose != "verify"
    ]


def test_it_says_the_cost_and_trains_pairs_at_full_length_on_fresh_seeds(cli, raced):
    ended = cli("verify", "--seeds", "3", "--json")
    assert "3 fresh seeds: 6 runs of 60 steps, about" in ended.err.splitlines()[0]
    trials, probes = full_length_trials(raced.run)
    seeds = [trial.seed for trial in trials]
    assert {(trial.steps, trial.data_fraction) for trial in trials} == {(60, 1)}
    assert [seeds.count(seed) for seed in set(seeds)] == [2, 2, 2]
    assert not set(seeds) & {trial.seed for trial in probes}
    assert ended.json["cost"]["steps"] == open_run().advice().cost.steps > raced.cost.steps


def test_one_that_is_stopped_leaves_the_advice_and_goes_on_where_it_was(raced):
    stop, events = threading.Event(), []

    def stop_after_one(event):
        if isinstance(event, TrialEnded):
            stop.set()

    assert Session(stop_after_one, stop).verify(open_run(), seeds=3) == raced == open_run().advice()
    assert open_run().status == "finished"
    done = len(full_length_trials(raced.run)[0])
    Session(events.append).verify(open_run())
    assert isinstance(events[0], Verifying) and (events[0].runs, events[0].runs_done) == (6 - done, done)
    assert 0 < done == 6 - sum(isinstance(event, TrialEnded) for event in events)
    assert len(full_length_trials(raced.run)[0]) == 6
    assert all(0 <= event.done <= 1 for event in events if isinstance(event, Progress))


def test_bad_requests_are_refused_before_any_training(cli, raced, model_file):
    for flags, cause in ((["--seeds", "0"], "from 1 to"), (["--option", "bets"], "no option called")):
        ended = cli("verify", *flags)
        assert ended.code == 2 and cause in ended.err
    model_file("STEPS = 61")
    assert "has changed" in cli("verify").err
    assert open_run().advice() == raced and not full_length_trials(raced.run)[0]


# At the very end of the real run, where no probe reaches, every set-up but the user's own loses its weights.
LATE_COLLAPSE = """
STEPS = 200
calls, own = 0, None

def configure_optimizers(model, steps):
    global own
    own = torch.optim.SGD(model.parameters(), lr=2e-3)
    return own

def compute_loss(model, batch):
    global calls
    calls += model.training
    if calls == STEPS and model.training and (own is None or own.param_groups[0]["lr"] > 2e-3):
        model[-1].bias.data += 100
    return nn.functional.mse_loss(model(batch[0]), batch[1])
"""


def test_advice_that_loses_at_full_length_is_withdrawn_from_later_exports(cli, model_file, tmp_path):
    first = optadvisor.recommend(model_file(LATE_COLLAPSE), budget="2x", optimizers="muon", progress=False)
    assert first.verdict == "switch"
    verified = optadvisor.verify(first, progress=False)
    assert verified.confirmation.verified and verified.confirmation.wins == 0
    assert cli("export", "-o", tmp_path / "settings.json").code == 0
    exported = json.loads((tmp_path / "settings.json").read_text())
    assert exported["recommendation"]["hyperparameters"]["lr"] == verified.recommendation.lr == 2e-3
    assert "Verified at full length" in str(open_run().advice())
