"""The forecast alone, on probes that no search chose."""

import math
import random
import subprocess
import sys

import pytest

from optadvisor.forecast.costs import peak_bytes, step_cost
from optadvisor.forecast.forecaster import Forecaster
from optadvisor.forecast.lineup import usual_settings
from optadvisor.forecast.scale import Scale
from optadvisor.targets.profile import Work
from optadvisor.trials.observation import Fidelity, Observation
from optadvisor.trials.values import Trial
from tests.search.simulated import PROFILE, Nature, changed, outcome, request_for

ADAMW = usual_settings(PROFILE.candidate("adamw"))


def forecaster(nature, lengths, rates=(0.002, 0.006, 0.02, 0.06, 0.2)):
    trials = [Trial(settings=ADAMW, steps=0, seed=0)]
    trials += [Trial(settings=ADAMW.changed(lr=lr), steps=steps, seed=0) for steps in lengths for lr in rates]
    return Forecaster([Observation(t, outcome(nature, t), "search") for t in trials], request_for(), PROFILE)


def draws(known, settings):
    return sorted(known.contests([known.space.point(settings)])[0].ours)


def test_most_intervals_hold_the_truth_in_worlds_unlike_the_sweeps():
    draw, held = random.Random(0), []
    for _ in range(20):
        nature = Nature(
            rate=10 ** draw.uniform(-2.3, -1.3),
            noisiness=draw.uniform(0.5, 2),
            sharpness=draw.uniform(0.02, 0.2),
        )
        settings = ADAMW.changed(lr=nature.rate * draw.uniform(0.3, 2))
        scores = draws(forecaster(nature, [100, draw.choice([400, 1600])]), settings)
        held.append(scores[len(scores) // 10] < nature.expected(settings) < scores[-len(scores) // 10])
    assert sum(held) >= 14


def test_longer_probes_narrow_the_forecast():
    widths = []
    for lengths in ([50], [50, 400], [50, 400, 3200]):
        scores = draws(forecaster(Nature(sharpness=0.1), lengths), ADAMW.changed(lr=0.02))
        widths.append(scores[-len(scores) // 10] - scores[len(scores) // 10])
    assert widths[0] > widths[1] > 3 * widths[2]


@pytest.mark.parametrize("fidelity", [Fidelity(3200), Fidelity(400), Fidelity(400, 0.125)])
@pytest.mark.parametrize("changes", [{}, {"lr": 0.013, "weight_decay": 0.48}, {"betas": [0.8, 0.9]}])
def test_settings_come_back_from_their_point(fidelity, changes):
    space, settings = forecaster(Nature(), []).space, ADAMW.changed(**changes)
    settings = settings.changed(weight_decay=float(f"{settings.weight_decay / fidelity.data_fraction:.2g}"))
    assert space.settings(space.point(settings, fidelity)) == settings


@pytest.mark.parametrize(
    ("scores", "maximized"),
    [
        ([0.0, 0.5], False),
        ([-3, -2, 5], False),
        ([-1.0, -0.1], True),
        ([-250, -120], True),
        ([0.0, 0.0], True),
    ],
)
def test_every_score_can_be_warped_in_order_and_back(scores, maximized):
    scale = Scale.of([*scores, math.inf], maximized)
    warped = scale.warp(scores).tolist()
    assert warped == sorted(warped) and scale.unwarp(warped).tolist() == pytest.approx(scores)


def test_costs_count_the_matrices_that_an_optimizer_turns_and_the_state_that_it_keeps():
    profile = changed(
        work=Work(model=1e7, matrices=1e6, rotations=1e8, weight_bytes=10**6, activation_bytes=500)
    )
    assert step_cost("sgd", profile) < 1 < step_cost("muon", profile) < step_cost("soap", profile) / 4
    assert peak_bytes("adamw", profile) == 10**6 + 500 + 3 * 4 * PROFILE.parameters


def test_the_search_starts_without_the_slow_libraries():
    program = "import sys, optadvisor.search.race; print({'torch', 'scipy', 'sklearn', 'optuna'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
