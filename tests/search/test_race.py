import math

import pytest

from benchmarks.yardstick.replay import replay
from optadvisor.forecast.lineup import starting_settings
from optadvisor.request import Budget, Request
from optadvisor.targets.profile import CurrentSetup
from optadvisor.targets.source import Source
from tests.search.simulated import PROFILE, Nature, outcome, race


def changed(**facts):
    return PROFILE.model_copy(update=facts)


def with_current(lr):
    return changed(
        current=CurrentSetup(name="SGD", lr=lr, weight_decay=0, scheduler=None, state_size=0, function="")
    )


def entry(advice, optimizer):
    return next(candidate for candidate in advice.candidates if candidate.optimizer == optimizer)


@pytest.mark.parametrize("runs", [0.3, 1, 3, 5, 10, 30])
@pytest.mark.parametrize("steps", [300, 3200])
def test_the_budget_is_kept_and_mostly_used(runs, steps):
    advice = race({"muon": Nature()}, runs, changed(steps=steps))
    assert advice.cost.steps <= runs * steps
    if runs * steps >= 240:
        assert advice.recommendation.optimizer == "muon"
        assert advice.cost.steps > 0.7 * runs * steps


@pytest.mark.parametrize("best_lr", [2e-5, 1e-3, 0.02, 0.5])
def test_each_optimizer_is_judged_at_its_own_best_rate(best_lr):
    advice = race({"muon": Nature(score=1.0, best_lr=best_lr, sharpness=0.5), "adamw": Nature(score=1.1)})
    assert advice.recommendation.optimizer == "muon"
    assert advice.recommendation.lr == pytest.approx(best_lr, rel=0.3)


def test_four_or_more_optimizers_race_at_3x_and_all_four_measures_are_reported():
    advice = race({"muon": Nature()})
    raced = [candidate for candidate in advice.candidates if candidate.status == "ok"]
    assert len(raced) >= 4
    assert all(None not in (c.score, c.auc, c.behavior, c.robustness, c.step_cost) for c in raced)


def test_divergence_is_recorded_and_the_race_goes_on():
    advice = race({"muon": Nature(diverges_from=0), "soap": Nature(best_lr=1e-4, diverges_from=1e-3)})
    assert (entry(advice, "muon").status, entry(advice, "muon").behavior) == ("diverged", "diverged")
    assert advice.recommendation.optimizer == "soap"


def test_a_run_that_overfits_gets_a_strong_decay_and_both_values_are_given():
    advice = race({}, profile=changed(steps_per_epoch=100), others=Nature(overfits=1.0))
    chosen = advice.recommendation
    assert chosen.lr * chosen.weight_decay * 3200 == pytest.approx(0.6 * 32, rel=0.1)
    assert chosen.probed.lr > chosen.lr
    assert "overfit" in entry(advice, "schedule-free-adamw").note
    assert race({}, profile=changed(steps_per_epoch=100), others=Nature()).recommendation.weight_decay == 0.01


def test_fine_tuning_starts_low_and_never_decays_hard():
    advice = race({}, 0.3, changed(steps_per_epoch=100), {"fine_tuning": True}, Nature(sharpness=0))
    assert all(
        c.settings.lr < 2e-3 and c.settings.weight_decay <= 0.01 for c in advice.candidates if c.settings
    )


@pytest.mark.parametrize("runs", [1, 3, 10])
def test_a_well_tuned_baseline_is_kept(runs):
    advice = race({}, runs, with_current(0.02), others=Nature(sharpness=1))
    assert (advice.verdict, advice.recommendation.optimizer) == ("keep", "current")
    assert None not in (entry(advice, "current").auc, entry(advice, "current").robustness)


def test_a_gain_too_small_to_matter_is_no_switch():
    assert (
        race({"current": Nature(score=1.003)}, profile=with_current(0.02), others=Nature()).verdict == "keep"
    )
    assert (
        race({"current": Nature(score=1.02)}, profile=with_current(0.02), others=Nature()).verdict == "switch"
    )


def test_the_winner_is_confirmed_on_seeds_that_did_not_choose_it():
    advice = race({"muon": Nature()})
    assert (advice.confirmation.wins, len(advice.confirmation.scores)) == (2, 2)
    assert "2 of 2 fresh seeds" in advice.confidence


def test_too_small_a_budget_is_unmeasured_and_says_what_would_do():
    advice = race({}, 0.05, answers={"regime": "large-batch"})
    assert (advice.verdict, advice.recommendation.optimizer, advice.cost.steps) == ("unmeasured", "lamb", 0)
    assert race({"muon": Nature()}, 0.2).verdict == "switch"
    assert race({}, 0.05, with_current(0.1)).recommendation.optimizer == "current"
    assert race({}, 0.05, answers={"fine_tuning": True}).recommendation.lr <= 1e-4


def test_nothing_learned_is_unmeasured():
    advice = race({}, others=Nature(score=3.0, pace=0))
    assert advice.verdict == "unmeasured"


def test_unsuited_optimizers_are_skipped_with_their_reasons():
    advice = race({}, profile=changed(batch_norm=True), answers={"tuning": "none"})
    assert "full batches" in entry(advice, "rprop").note
    assert "BatchNorm" in entry(advice, "schedule-free-adamw").note
    asked = race({}, profile=changed(batch_norm=True), optimizers=("schedule-free-adamw", "rprop"))
    assert [candidate.status for candidate in asked.candidates] == ["ok", "ok"]


def test_last_points_races_the_handover_and_it_can_win():
    advice = race({"adamw-nag": Nature()}, answers={"last_points": True})
    assert advice.recommendation.optimizer == "adamw-nag"
    assert "switch_step at 75%" in advice.headline


def test_every_optimizer_that_is_asked_for_is_raced():
    names = (
        "adam",
        "yogi",
        "radam",
        "lion",
        "madgrad",
        "pid",
        "qhadam",
        "lars",
        "adamod",
        "prodigy",
        "sgd",
        "swats",
    )
    advice = race({}, optimizers=names)
    assert {candidate.optimizer for candidate in advice.candidates if candidate.status == "ok"} == set(names)


def test_probes_too_short_to_learn_in_do_not_drive_the_rate_to_zero():
    def slow_starter(trial):
        learned = outcome(Nature(), trial)
        return (
            learned
            if trial.steps > 100
            else learned.model_copy(update={"score": 3 + trial.settings.lr * bool(trial.steps)})
        )

    advice, journal = replay(
        slow_starter, PROFILE, Request(source=Source(target="model.py"), budget=Budget(runs=3))
    )
    assert min(seen.settings.lr for record in journal.records() for seen in record.observations) >= 1e-3
    assert advice.recommendation.lr == pytest.approx(0.02, rel=0.3)


@pytest.mark.parametrize(("runs", "verdict"), [(3, "keep"), (15, "switch")])
def test_a_small_early_lead_unseats_the_users_set_up_only_at_full_length(runs, verdict):
    advice = race(
        {"current": Nature(score=1.02, gain=0.1)}, runs, with_current(0.02), others=Nature(gain=0.1)
    )
    assert advice.verdict == verdict


def test_a_large_early_lead_unseats_it_at_once():
    advice = race({"current": Nature(score=1.2, gain=0.1)}, 3, with_current(0.02), others=Nature(gain=0.1))
    assert advice.verdict == "switch"


def test_a_misleading_bracket_does_not_handicap_the_users_set_up():
    def outcome_of(trial):
        is_misled = trial.settings.optimizer == "current" and trial.steps < 100
        return outcome(Nature(sharpness=1, best_lr=0.004 if is_misled else 0.02), trial)

    request = Request(source=Source(target="model.py"), budget=Budget(runs=3))
    advice, _ = replay(outcome_of, with_current(0.02), request)
    assert advice.confirmation.baseline_scores == pytest.approx(advice.confirmation.scores, abs=0.005)


def test_fine_tuning_does_not_lower_a_backbones_rate_twice():
    def start(lr_scale):
        groups = (PROFILE.groups[0].model_copy(update={"lr_scale": lr_scale}), PROFILE.groups[1])
        request = Request(source=Source(target="model.py"), answers={"fine_tuning": True})
        return starting_settings("adamw", request, changed(groups=groups)).lr * lr_scale

    assert start(0.1) == pytest.approx(start(1))


@pytest.mark.parametrize("runs", [3, 10])
def test_where_no_decay_cures_overfitting_a_low_rate_is_found(runs):
    def outcome_of(trial):
        """Best after a fixed distance on the whole data, as under noisy labels. A strong decay only harms."""
        settings = trial.settings
        distance = settings.lr * trial.steps / trial.data_fraction**0.55
        score = 1 + 0.5 * abs(math.log10(distance or 1)) + 0.3 * (settings.weight_decay > 0.2)
        return outcome(Nature(), trial).model_copy(update={"score": score if trial.steps else 3})

    request = Request(source=Source(target="model.py"), budget=Budget(runs=runs))
    chosen = replay(outcome_of, changed(steps_per_epoch=40), request)[0].recommendation
    assert chosen.lr == pytest.approx(1 / 3200, rel=0.5) and chosen.weight_decay < 0.1


def test_a_run_on_so_little_data_that_its_probes_overfit_gets_a_strong_decay():
    def outcome_of(trial):
        """Past eight epochs a weak decay loses as much in a probe as in its scale model."""
        nature = Nature(score=1 + 0.3 * (trial.steps > 160 and trial.settings.weight_decay < 0.05))
        return outcome(nature, trial)

    request = Request(source=Source(target="model.py"), budget=Budget(runs=3))
    assert replay(outcome_of, changed(steps_per_epoch=20), request)[0].recommendation.weight_decay > 0.1
