"""Each kind of evidence can change the winner, and the explanation says when it did."""

import pytest

from optadvisor.targets.profile import CurrentSetup, Work
from tests.search.simulated import PROFILE, Nature, race

PAIR = ("adamw", "muon")
AHEAD = Nature(score=1.0)


def winner(advice):
    return advice.recommendation.optimizer


def test_with_all_else_equal_the_better_score_wins():
    assert winner(race({"muon": AHEAD, "adamw": Nature(score=1.002)}, optimizers=PAIR)) == "muon"


@pytest.mark.parametrize(
    ("ahead", "named"),
    [
        (Nature(pace=6), "lower AUC"),
        (Nature(swing=0.3), "steadier behaviour"),
        (Nature(sharpness=3), "robustness"),
    ],
)
def test_evidence_overturns_a_near_tie(ahead, named):
    advice = race({"muon": ahead, "adamw": Nature(score=1.0002, sharpness=0.1)}, optimizers=PAIR)
    assert winner(advice) == "adamw"


def test_step_cost_overturns_a_near_tie():
    costly = PROFILE.model_copy(update={"work": Work(model=1e7, matrices=2e6)})
    advice = race({"muon": AHEAD, "adamw": Nature(score=1.001)}, profile=costly, optimizers=PAIR)
    assert winner(advice) == "adamw"


def test_nothing_overturns_a_clear_lead():
    assert (
        winner(race({"muon": Nature(pace=6, swing=0.3), "adamw": Nature(score=1.05)}, optimizers=PAIR))
        == "muon"
    )


def test_a_guide_answer_changes_the_winner():
    natures = {"muon": Nature(pace=16, swing=0.1), "adamw": Nature(score=1.003, pace=11)}
    assert winner(race(natures, optimizers=PAIR)) == "muon"
    assert winner(race(natures, optimizers=PAIR, answers={"unstable": True})) == "adamw"


def test_speed_widens_the_band():
    natures = {"muon": Nature(pace=6), "adamw": Nature(score=1.012)}
    assert winner(race(natures, optimizers=PAIR)) == "muon"
    assert winner(race(natures, optimizers=PAIR, priority="speed")) == "adamw"


@pytest.mark.parametrize(
    ("priority", "theirs"), [("speed", Nature(pace=5)), ("stability", Nature(swing=0.3))]
)
def test_at_equal_quality_a_priority_can_earn_a_switch(priority, theirs):
    current = CurrentSetup(name="SGD", lr=0.02, weight_decay=0, scheduler=None, state_size=0, function="")
    setting = {"profile": PROFILE.model_copy(update={"current": current}), "others": Nature()}
    assert race({"current": theirs}, **setting).verdict == "keep"
    assert race({"current": theirs}, **setting, priority=priority).verdict == "switch"
