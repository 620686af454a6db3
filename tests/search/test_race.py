import math

import pytest

from benchmarks.yardstick.replay import MemoryJournal, replay
from benchmarks.yardstick.replay import race as journal_of
from optadvisor.catalog.cards import card
from optadvisor.errors import Stopped
from optadvisor.report.advice import advise
from optadvisor.request import Budget
from optadvisor.search.conclusion import conclude
from optadvisor.search.journal import Lap
from optadvisor.search.outlook import outlook
from optadvisor.session.verification import settings_of
from optadvisor.targets.profile import Work
from optadvisor.trials.values import Outcome
from optadvisor.verdict import recommendation
from tests.search.simulated import (
    PROFILE,
    Nature,
    changed,
    entry,
    outcome,
    race,
    request_for,
    with_current,
    world,
)


def probes(journal):
    return [seen.trial for record in journal.records() for seen in record.observations if seen.trial.steps]


@pytest.mark.parametrize(
    ("runs", "steps"), [(0.02, 3200), (0.3, 300), (1, 3200), (30, 300), (3, 5), (1e-3, 10**6)]
)
def test_any_budget_is_kept_and_gets_an_answer(runs, steps):
    advice = race({"muon": Nature()}, runs, changed(steps=steps))
    assert 0 < advice.cost.steps <= runs * steps
    assert advice.recommendation.lr != 1e-3


@pytest.mark.parametrize(("rate", "noisiness"), [(2e-5, 1), (1e-3, 0.5), (0.02, 2), (5, 1)])
def test_the_best_rate_is_found_wherever_it_lies(rate, noisiness):
    nature = Nature(rate=rate, noisiness=noisiness, sharpness=0.1, diverges_from=100 * rate)
    chosen = race({}, others=nature, optimizers=("adamw", "muon")).recommendation
    assert nature.expected(chosen.changed(weight_decay=0)) < 1.06 * nature.best()


def test_the_users_own_optimizer_is_tried_at_other_rates_first():
    _, journal = replay(world({}), with_current(0.003), request_for(0.3))
    first = journal.laps[0].rounds[0].trials
    assert len({trial.settings.lr for trial in first[:2] if trial.settings.is_baseline}) == 2


def test_divergence_is_recorded_and_nothing_that_high_is_recommended():
    natures = {"muon": Nature(diverges_from=0), "adamw": Nature(rate=0.1, diverges_from=0.02)}
    advice = race(natures, optimizers=("adamw", "muon"))
    assert (entry(advice, "muon").status, entry(advice, "muon").left) == ("diverged", "diverged")
    assert advice.recommendation.optimizer == "adamw" and advice.recommendation.lr < 0.03


def test_a_run_that_overfits_gets_a_strong_decay_and_one_pass_never_overfits():
    nature = Nature(overfits=1.0)
    advice = race({}, profile=changed(steps_per_epoch=100), others=nature)
    assert nature.expected(advice.recommendation) < 1.15
    assert advice.recommendation.weight_decay > 0.1
    assert race({}, profile=changed(steps_per_epoch=4000), others=nature).overfits is False


def test_pretrained_weights_start_lower_and_never_decay_hard():
    def guess(**facts):
        return race({}, 1e-6, changed(parameters=10**8, steps_per_epoch=100, **facts)).recommendation

    assert guess(pretrained=0.9).lr < min(2e-4, guess().lr / 5)
    assert guess(pretrained=0.9).weight_decay <= 0.01


def test_the_search_stops_early_where_nothing_more_can_be_learned():
    advice = race({}, 100, optimizers=("adamw",), others=Nature(sharpness=0.002, noise=0))
    assert advice.settled and advice.cost.runs < 70


def test_who_left_is_stored_when_it_is_decided():
    request = request_for(3)
    advice, journal = replay(world({"adamw": Nature()}, Nature(score=2)), PROFILE, request)
    dropped = journal.laps[0].decisions.dropped
    assert dropped and all(entry(advice, name).left == "trailed" for name in dropped)
    for done in journal.laps[0].rounds:
        assert not {trial.settings.optimizer for trial in done.trials} & set(done.dropped)


def test_unsuited_optimizers_are_skipped_with_their_reasons():
    advice = race({}, 0.3, changed(batch_norm=True), answers={"tuning": "none"})
    assert "full batches" in entry(advice, "rprop").note
    assert "BatchNorm" in entry(advice, "schedule-free-adamw").note
    asked = race({}, 0.3, changed(batch_norm=True), optimizers=("schedule-free-adamw", "rprop"))
    assert [candidate.status for candidate in asked.candidates] == ["ok", "ok"]


NAMED = (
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


@pytest.mark.parametrize("budget", [Budget(runs=3), Budget(seconds=30)])
def test_every_optimizer_that_is_asked_for_is_raced_and_the_last_can_win(budget):
    advice = race({"swats": Nature(rate=0.005)}, budget, optimizers=NAMED)
    assert {candidate.optimizer for candidate in advice.candidates if candidate.status == "ok"} == set(NAMED)
    assert advice.recommendation.optimizer == "swats"


@pytest.mark.parametrize("slowdown", [0.2, 1, 4])
def test_a_time_budget_is_kept_and_drops_nobody_however_wrong_the_first_timing(slowdown, monkeypatch):
    now, natures = [0.0], world({"lamb": Nature(rate=0.02)})
    monkeypatch.setattr("time.monotonic", lambda: now[0])

    def timed(trial):
        now[0] += (seconds := 0.0015 * slowdown * trial.steps)
        return natures(trial).model_copy(update={"seconds": seconds})

    names = ("adamw", "muon", "nadam", "nag", "lamb")
    advice, _ = replay(timed, changed(lanes=0), request_for(Budget(seconds=20), optimizers=names))
    assert 10 < now[0] <= 20
    assert advice.recommendation.optimizer == "lamb"


def test_the_users_own_candidate_is_raced_unasked_at_whatever_rate_suits_it():
    own = card("adamw").model_copy(update={"id": "mine", "origin": "user", "family": "yours"})
    nature = Nature(rate=2e-4, sharpness=0.1)
    chosen = race({"mine": nature}, profile=changed(own_candidates=(own,))).recommendation
    assert chosen.optimizer == "mine" and nature.expected(chosen) < 1.1 * nature.best()


def test_probes_too_short_to_learn_in_do_not_drive_the_rate_to_zero():
    def slow_starter(trial):
        learned = outcome(Nature(), trial)
        stuck = {"score": 3 + trial.settings.lr * bool(trial.steps)}
        return learned if trial.steps > 100 else learned.model_copy(update=stuck)

    assert 3e-3 < replay(slow_starter, PROFILE, request_for(3))[0].recommendation.lr < 0.1


@pytest.mark.parametrize("stop_at", [1, 9, 16])
def test_a_race_stopped_anywhere_resumes_to_the_same_probes(stop_at):
    request, natures, count = request_for(3), world({"muon": Nature()}), iter(range(10**6))
    profile, journal = changed(lanes=0), MemoryJournal(request.budget)

    def interrupted(trial):
        if next(count) == stop_at:
            raise Stopped("Stopped on request.")
        return natures(trial)

    with pytest.raises(Stopped):
        journal_of(interrupted, profile, request, journal)
    journal_of(interrupted, profile, request, journal)
    assert probes(journal) == probes(journal_of(natures, profile, request))


def test_probes_stored_without_their_rounds_are_evidence_and_are_not_repeated():
    request, natures = request_for(3), world({"muon": Nature()})
    old = journal_of(natures, PROFILE, request)
    journal = MemoryJournal(request.budget)
    for record in (record for record in old.records() if record.round < 2):
        journal.add(record)
    before = probes(journal)
    after = probes(journal_of(natures, PROFILE, request, journal))
    assert len(after) > len(before) and all(after.count(trial) == 1 for trial in before)
    assert sum(trial.steps for trial in after) <= 3 * PROFILE.steps


def verified(natures, profile, runs):
    request = request_for(runs)
    advice, journal = replay(natures, profile, request)
    tried = (advice.challenger or advice.options[0]).recommendation
    settings = {name: getattr(tried, name) for name in ("optimizer", "hyperparameters", "schedule")}
    journal.laps += (Lap(budget=None, priority="balanced", verify=settings),)
    journal_of(natures, profile, request, journal)
    return advice, tried, conclude("run", request, profile, journal.records(), journal.laps)


def test_verifying_proves_a_small_lead_with_the_very_same_settings():
    before, tried, after = verified(world({"current": Nature(score=1.03)}, Nature()), with_current(0.02), 1)
    assert (before.verdict != "switch", after.verdict) == (True, "switch")
    assert after.recommendation.hyperparameters == tried.hyperparameters and after.confirmation.verified
    assert after.forecast.low <= Nature().expected(tried) <= after.forecast.high


def test_verifying_overturns_a_lead_that_the_full_run_loses():
    def late_failure(trial):
        fails = trial.steps == PROFILE.steps and not trial.settings.is_baseline
        return outcome(Nature(score=2 if fails else 1.5 if trial.settings.is_baseline else 1), trial)

    before, _, after = verified(late_failure, with_current(0.02), 2)
    assert (before.verdict, after.verdict) == ("switch", "keep")


def test_larger_budgets_are_said_to_take_longer_and_be_surer():
    ahead = outlook(request_for(0.1), PROFILE, 1)
    prospects = [ahead.asked, *ahead.larger]
    assert [some.runs for some in prospects] == [0.1, 0.3, 1, 3]
    for name in ("seconds", "gains_found"):
        assert (values := [getattr(some, name) for some in prospects]) == sorted(values)
    assert ahead.larger[-1].margin < ahead.asked.margin < math.inf


def test_a_baseline_that_only_fails_is_not_beaten():
    def outcome_of(trial):
        failed = Outcome(status="failed", steps=0, reason="out of memory", out_of_memory=True)
        return failed if trial.settings.is_baseline and trial.steps else outcome(Nature(), trial)

    advice, _ = replay(outcome_of, with_current(0.02), request_for(1))
    assert (advice.verdict, advice.recommendation.optimizer) == ("unmeasured", "current")


@pytest.mark.parametrize("fails", [False, True])
def test_the_fastest_option_is_verified_at_its_own_length_and_best_is_left_alone(fails):
    request, profile = (
        request_for(3, optimizers=("muon",)),
        with_current(0.02, work=Work(model=1e8, matrices=1e7)),
    )
    natures = world({"muon": Nature()})
    before, journal = replay(natures, profile, request)
    fastest = before.options[2]
    steps, settings = fastest.forecast.equal_time_steps, settings_of(fastest.recommendation)
    assert steps < PROFILE.steps
    journal.laps += (Lap(budget=None, priority="balanced", verify=settings, verify_steps=steps),)
    journal_of(world({"muon": Nature(score=2 if fails else 1)}), profile, request, journal)
    ran = journal.laps[-1].rounds[0].trials
    assert [trial.steps for trial in ran] == [steps, PROFILE.steps] * 2
    after = advise("run", request, profile, journal.records(), journal.laps)
    assert f"Verified at equal time ({steps:,} steps against 3,200)" in str(after).replace("\n", " ")
    assert after.confirmation.passed != fails
    assert (settings_of(after.options[2].recommendation) == settings) != fails


def test_a_candidate_whose_id_has_capitals_can_be_chosen_for_export():
    own = card("adamw").model_copy(update={"id": "pkg:AdamW8bit", "origin": "user", "family": "yours"})
    advice = race({"muon": Nature()}, profile=changed(own_candidates=(own,)))
    assert {recommendation.chosen(advice, name).optimizer for name in (own.id, own.id.upper())} == {own.id}
