import pytest

from benchmarks.yardstick.replay import replay
from optadvisor.errors import InputError
from optadvisor.request import parse_memory
from optadvisor.targets.profile import Work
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


def option(advice, name):
    return next(some for some in advice.options if some.id == name)


@pytest.mark.parametrize("runs", [0.1, 1, 10])
def test_a_well_tuned_baseline_is_never_switched(runs):
    advice = race({}, runs, with_current(0.02), others=Nature(sharpness=0.1))
    assert advice.verdict != "switch" and advice.recommendation.is_baseline
    assert advice.recommendation.lr == 0.02 and advice.forecast.chance_better == 0.5


def test_a_fast_starter_that_is_caught_up_does_not_unseat_it():
    def outcome_of(trial):
        late = 0 if trial.settings.is_baseline else 0.05 * (2 * (trial.steps / PROFILE.steps) ** 0.5 - 1.5)
        return outcome(Nature(score=1 + late, sharpness=0.1), trial)

    for runs in (0.3, 3):
        assert replay(outcome_of, with_current(0.02), request_for(runs))[0].verdict != "switch"


def test_a_clear_gain_is_a_switch_whose_forecast_is_near_the_truth():
    ours, theirs = Nature(sharpness=0.1), Nature(score=1.3, sharpness=0.1)
    advice = race({"muon": ours}, 3, with_current(0.02), others=theirs)
    forecast = advice.forecast
    assert (advice.verdict, advice.recommendation.optimizer) == ("switch", "muon")
    assert forecast.score == pytest.approx(ours.expected(advice.recommendation), rel=0.1)
    assert forecast.baseline.score == pytest.approx(theirs.expected(advice.baseline.settings), rel=0.1)
    assert forecast.chance_better > 0.9 and 0 < forecast.share_of_steps <= 0.5


def test_the_pairs_run_on_seeds_that_chose_nothing():
    advice, journal = replay(world({"muon": Nature()}), with_current(0.02), request_for(3))
    seeds = {
        is_pair: {
            seen.trial.seed
            for record in journal.records()
            for seen in record.observations
            if (seen.purpose in ("confirm", "baseline")) == is_pair
        }
        for is_pair in (True, False)
    }
    assert seeds[True].isdisjoint(seeds[False]) and advice.confirmation.wins == len(seeds[True])


def test_the_smallest_change_is_the_users_optimizer_at_a_better_rate():
    own = Nature(score=1.2, sharpness=0.1)
    advice = race({"muon": Nature(sharpness=0.1)}, 3, with_current(0.001), others=own)
    smallest = option(advice, "smallest-change").recommendation
    assert advice.recommendation.optimizer == "muon"
    assert smallest.is_baseline and smallest.schedule.shape == "own"
    assert own.expected(smallest) - own.best() < 0.1 * (own.expected(advice.baseline.settings) - own.best())


def test_where_the_best_would_lose_at_equal_time_the_fastest_is_another():
    profile = changed(work=Work(model=1e7, matrices=1e7))
    advice = race(
        {"muon": Nature(sharpness=0.2)},
        3,
        profile,
        others=Nature(score=1.15, sharpness=0.2),
        optimizers=("adamw", "muon"),
    )
    assert advice.recommendation.optimizer == "muon"
    assert advice.forecast.equal_time_steps < PROFILE.steps / 3
    assert option(advice, "fastest").recommendation.optimizer == "adamw"


@pytest.mark.parametrize(
    ("shown", "maximize"),
    [
        (lambda s: s - 5, False),
        (lambda s: (s - 1) * 1e-6, False),
        (lambda s: 1 / s, True),
        (lambda s: 400 - 100 * s, True),
        (lambda s: -s, True),
    ],
)
def test_scores_of_any_sign_and_size_are_forecast_in_the_users_units(shown, maximize):
    natures = {"muon": Nature(sharpness=0.1)}

    def outcome_of(trial):
        plain = world(natures, Nature(score=1.3, sharpness=0.1))(trial)
        return plain.model_copy(update={"score": shown(plain.score) * (-1 if maximize else 1)})

    advice, _ = replay(outcome_of, changed(own_score=True, maximize=maximize), request_for(3))
    forecast, true = advice.forecast, shown(natures["muon"].expected(advice.recommendation))
    assert (advice.verdict, advice.recommendation.optimizer) == ("switch", "muon")
    assert forecast.low < forecast.score < forecast.high
    assert abs(forecast.score - true) < 0.5 * abs(forecast.baseline.score - true)


def test_with_no_probes_there_is_still_a_best_guess_and_what_more_would_buy():
    advice = race({}, 1e-6, answers={"regime": "large-batch"})
    assert (advice.verdict, advice.unmeasured, advice.cost.steps) == ("unmeasured", "no-probes", 0)
    assert advice.recommendation.optimizer == "lamb" and advice.forecast is None and len(advice.outlook) == 3
    assert race({}, 1e-6, with_current(0.1)).recommendation.lr == 0.1


def test_nothing_learned_is_unmeasured():
    assert race({}, others=Nature(score=3.0, pace=0)).unmeasured == "nothing-learned"


def test_nothing_is_recommended_that_would_not_fit():
    def outcome_of(trial):
        peak = 900_000 if trial.settings.optimizer == "muon" else 300_000
        return world({"muon": Nature(), "soap": Nature()})(trial).model_copy(update={"peak_bytes": peak})

    advice, _ = replay(outcome_of, PROFILE, request_for(1, memory=parse_memory("400kB")))
    assert [(entry(advice, name).status, entry(advice, name).left) for name in ("soap", "muon")] == [
        ("skipped", "memory"),
        ("ok", "memory"),
    ]
    assert all(some.peak_bytes <= 400_000 for some in advice.options)


@pytest.mark.parametrize("text", ["8", "0GB", "-1GB", "lots", "1.2.3GB", ""])
def test_an_amount_of_memory_needs_a_number_and_a_unit(text):
    with pytest.raises(InputError, match="such as 8GB"):
        parse_memory(text)


def test_an_optimizer_that_trails_is_offered_no_rate_far_above_its_best_probes():
    natures = {
        "muon": Nature(rate=0.05, sharpness=0.1),
        "adamw": Nature(score=1.4, rate=0.004, sharpness=0.1),
    }
    advice, journal = replay(world(natures), PROFILE, request_for(3))
    bests = {}
    for seen in sorted((s for r in journal.records() for s in r.observations), key=lambda seen: -seen.score):
        if seen.optimizer == "adamw" and seen.trial.steps:
            bests[seen.fidelity] = seen.settings.lr
    assert option(advice, "smallest-change").recommendation.lr <= 2.1 * max(bests.values())


def test_a_fresh_seeds_worse_start_is_not_taken_for_harm_done_by_a_low_rate():
    nature = Nature(rate=0.1, sharpness=0.05)

    def outcome_of(trial):
        found = outcome(nature, trial)
        is_slow = trial.seed and trial.settings.lr < 0.01
        return found.model_copy(update={"score": 3.3, "held_out_loss": 3.3}) if is_slow else found

    advice = replay(outcome_of, PROFILE, request_for(8))[0]
    assert advice.verdict == "switch"
    assert all(0.01 < option.recommendation.lr < 1 for option in advice.options)


def test_a_default_that_hardly_moves_is_beaten_by_a_loss_that_falls_by_decades():
    def outcome_of(trial):
        distance = min(trial.settings.lr, 0.3) * trial.steps
        score = 1e5 * 10 ** -min(distance / 8, 10) * (1 + 100 * max(0, trial.settings.lr - 0.3))
        return outcome(Nature(), trial).model_copy(update={"score": score, "held_out_loss": score})

    advice = replay(outcome_of, PROFILE, request_for(3))[0]
    assert advice.verdict == "switch"
    assert 1 < advice.forecast.baseline.low < 1e5 * 10**-0.4 < advice.forecast.baseline.high <= 1e6


@pytest.mark.parametrize("runs", [0.3, 1, 3])
@pytest.mark.parametrize("own_rate", [None, 0.002])
def test_a_run_that_overfits_late_gets_no_harmful_switch(runs, own_rate):
    nature, facts = Nature(overfits=1.0), {"steps_per_epoch": 80}
    advice = race({}, runs, with_current(own_rate, **facts) if own_rate else changed(**facts), others=nature)
    ours, theirs = nature.expected(advice.recommendation), nature.expected(advice.baseline.settings)
    assert advice.verdict != "switch" or ours < 1.01 * theirs


def test_the_users_set_up_is_unseated_less_readily_until_it_has_run_at_full_length():
    needed = [race({"muon": Nature()}, runs, with_current(0.02)).chance_needed for runs in (1, 3)]
    assert needed == [0.95, 0.9]


@pytest.mark.parametrize("steps_per_epoch", [1600, 100])
def test_probes_that_blow_up_to_a_finite_loss_leave_the_forecast_sound(steps_per_epoch):
    nature = Nature(rate=0.003, sharpness=0.1)

    def outcome_of(trial):
        blown = {"score": 1e12, "held_out_loss": 1e12} if trial.steps and trial.settings.lr > 0.01 else {}
        return outcome(nature, trial).model_copy(update=blown)

    advice, _ = replay(
        outcome_of, with_current(0.002, "sgd", steps_per_epoch=steps_per_epoch), request_for(2)
    )
    assert 0.3 < advice.forecast.low < nature.expected(advice.recommendation) < advice.forecast.high < 4


@pytest.mark.parametrize(("gain", "is_doubted"), [(0.4, False), (None, True)])
def test_a_vast_untrained_loss_is_no_sign_of_collapse_where_probes_beat_a_constant(gain, is_doubted):
    def outcome_of(trial):
        changes = {"gain_over_constant": gain} if trial.steps else {"score": 300.0}
        return outcome(Nature(), trial).model_copy(update=changes)

    advice = replay(outcome_of, changed(collapsed_loss=2.0), request_for(1))[0]
    assert (advice.unmeasured == "doubt") == is_doubted
