"""Among near-equals, each kind of evidence can change the winner, and the result says when it did."""

import numpy as np
import pytest

from optadvisor.forecast.lineup import usual_settings
from optadvisor.targets.profile import Work
from optadvisor.trials.observation import CohortRecord
from optadvisor.trials.values import Cohort, Trial
from optadvisor.verdict.decisions import Decisions
from optadvisor.verdict.findings import findings_of
from tests.search.simulated import PROFILE, Nature, changed, outcome, request_for, with_current

RATES = (0.0025, 0.005, 0.01, 0.02, 0.04, 0.08)
BEHIND = Nature(score=1.001)


def judged(natures, profile=PROFILE, **options):
    """After whole runs of each at every rate, so that the forecast is as good as the truth."""
    records = []
    for name, nature in natures.items():
        usual = usual_settings(profile.candidate(name))
        if usual.is_baseline:
            usual = usual.changed(weight_decay=0).model_copy(
                update={"schedule": {"shape": "own", "warmup": 0}}
            )
            usual = type(usual).model_validate(dict(usual))
        trials = [
            Trial(settings=usual.changed(lr=lr), steps=PROFILE.steps, seed=seed)
            for lr in RATES
            for seed in (0, 1)
        ]
        records.append(
            CohortRecord(
                lap=0,
                round=0,
                index=len(records),
                cohort=Cohort(trials=trials, lanes=True, held_out_batches=1),
                purposes=["search"] * len(trials),
                outcomes=[outcome(nature, trial) for trial in trials],
            )
        )
    named = tuple(name for name in natures if name != "current")
    request = request_for(30, optimizers=named, **options)
    return findings_of(
        "run", request, profile.model_copy(update={"held_out": "upcoming"}), records, Decisions(), 0
    )


def winner(findings):
    return findings.candidates[0].optimizer


@pytest.mark.parametrize(
    ("ahead", "criterion"),
    [
        (Nature(pace=6), "auc"),
        (Nature(swing=0.3), "behavior"),
        (Nature(score=0.92, sharpness=0.06), "robustness"),
    ],
)
def test_evidence_overturns_a_near_tie(ahead, criterion):
    # The forecast smooths by some tenths of a per cent, so take the least lead that it sees.
    scores = (lead + ahead.best() - Nature().best() for lead in np.arange(1.002, 1.01, 0.001))
    races = (judged({"nadam": ahead, "adam": Nature(score=score)}) for score in scores)
    findings = next(found for found in races if found.tie.best_forecast == "nadam")
    assert (winner(findings), findings.tie.best_forecast, findings.tie.decided_by) == (
        "adam",
        "nadam",
        criterion,
    )


def test_step_cost_overturns_a_near_tie():
    findings = judged({"muon": Nature(), "adamw": BEHIND}, changed(work=Work(model=1e7, matrices=2e6)))
    assert (winner(findings), findings.tie.decided_by) == ("adamw", "cost")


def test_nothing_overturns_a_clear_lead():
    findings = judged({"muon": Nature(pace=6, swing=0.3), "adamw": Nature(score=1.05)})
    assert (winner(findings), findings.tie) == ("muon", None)


def test_a_guide_answer_changes_the_winner():
    natures = {"nadam": Nature(pace=20, swing=0.1), "adam": Nature(score=1.003, pace=11)}
    assert winner(judged(natures)) == "nadam"
    assert winner(judged(natures, answers={"unstable": True})) == "adam"


def test_speed_widens_the_band():
    natures = {"nadam": Nature(pace=6), "adam": Nature(score=1.012)}
    assert winner(judged(natures)) == "nadam"
    assert winner(judged(natures, priority="speed")) == "adam"


def test_a_tie_goes_to_the_users_own_optimizer():
    findings = judged({"current": Nature(score=1.002, pace=6), "adam": Nature()}, with_current(0.0025))
    assert (findings.verdict, findings.recommendation.optimizer) == ("switch", "current")
    assert findings.tie.decided_by == "own-optimizer"


@pytest.mark.parametrize(
    ("priority", "theirs"), [("speed", Nature(pace=5)), ("stability", Nature(swing=0.3))]
)
def test_at_equal_quality_a_priority_can_earn_a_switch(priority, theirs):
    natures = {"current": theirs, "adam": Nature()}
    assert judged(natures, with_current(0.02)).verdict == "keep"
    assert judged(natures, with_current(0.02), priority=priority).verdict == "switch"
