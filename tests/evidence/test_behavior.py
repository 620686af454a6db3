from typing import get_args

import numpy as np
import pytest

from optadvisor.evidence.behavior import MEANINGS, Behavior, classify

STEP = np.arange(1000)
FALL = np.exp(-STEP / 60)


def normal(seed, size=1000):
    return np.random.default_rng(seed).normal(size=size)


def example(behavior, random):
    """Curves of a known class. The thresholds were set on these."""
    length = random.choice([60, 150, 400, 1000, 3000])
    step = np.arange(length)
    shape, kind, variant = random.integers(3), random.integers(6), random.integers(3)
    pace, loudness = random.uniform(5, 30), random.choice([0.002, 0.01, 0.04])
    period = random.choice([2, 3, 5.5, length / 25 + 2, length / 10])
    seeds = random.choice([3, 6]) if behavior == "start-dependent" else random.choice([1, 2, 5])
    curves = []
    for place in np.linspace(0, 1, seeds):
        time = step / length * pace * random.uniform(0.85, 1.15)
        if behavior == "start-dependent" and variant:
            time = step / length * 4 * 9**place
        clean = [np.exp(-time), (1 + time) ** -1.5, 2 / (1 + np.exp(1.5 * time))][shape]
        if behavior == "start-dependent" and not variant:
            clean = np.maximum(clean, 0.5 * place)
        elif behavior == "oscillating":
            clean = clean + (0.04 + 3 * loudness) * np.cos(2 * np.pi * step / period + 0.3)
        elif behavior == "mixed":
            for onset in random.integers(length // 3, length * 0.85, 1 + variant):
                clean = clean + (step >= onset) * 1.2 * np.exp(-abs(step - onset) / (2 + length / 100))
        elif behavior == "diverged":
            late = step / length - 0.6
            clean = clean + [np.where(late > 0, np.nan, 0), np.exp(20 * late), (late > 0) * 2][variant]
        elif behavior == "stalled":
            clean = np.ones(length)
        white = random.normal(size=length + 3)
        noise = [
            0,
            white[3:],
            random.standard_t(3, length) / 1.7,
            (np.exp(white[3:]) - 1) / 2,
            np.convolve(white, np.ones(4) / 2, "valid"),
            white[3:] * 2 * np.minimum(clean, 1),
        ][kind]
        curves.append(clean + loudness * noise)
    return curves


@pytest.mark.parametrize("behavior", get_args(Behavior))
def test_constructed_curves_get_their_class_at_any_scale_and_shift(behavior):
    random = np.random.default_rng(1)
    right = 0
    for _ in range(30):
        curves = example(behavior, random)
        found = classify(curves).behavior
        right += found == behavior
        for factor, shift in ((1e-7, 0), (3e5, -4e7)):
            assert classify([factor * curve + shift for curve in curves]).behavior == found
    assert right >= 27
    assert MEANINGS[behavior]


def test_thirty_decades_then_jitter_at_numerical_zero_is_asymptotic():
    curves = [start * np.exp(-STEP / 8) + 1e-30 * (STEP % 2) for start in (0.1, 30, 2000)]
    assert classify(curves).behavior == classify(curves, noiseless=True).behavior == "asymptotic"


def test_rates_that_differ_between_starts_show_only_in_the_decades():
    assert classify([np.exp(-STEP / pace) for pace in (8, 15, 35)]).behavior == "start-dependent"


def test_seed_spread_and_a_run_still_in_progress_are_not_start_dependence():
    curves = [FALL**pace + level + 0.02 * normal(level > 0) for pace, level in ((0.8, 0), (1.3, 0.05))]
    curves[0] = curves[0][:90]
    assert classify(curves).behavior == "asymptotic"


def test_a_swing_that_dies_away_is_asymptotic():
    assert classify([FALL * (1.1 + np.sin(STEP / 2))], noiseless=True).behavior == "asymptotic"


def test_tiny_explosions_count_after_deep_convergence():
    curve = np.exp(-STEP / 10) + 1e-4 * np.exp(-(STEP % 300) / 10)
    finding = classify([curve])
    assert finding.behavior == "mixed"
    assert "3 times" in finding.evidence


def test_irregular_swings_are_noise_unless_the_loss_is_known_to_have_none():
    curve = FALL + 0.05 * normal(0)
    assert classify([curve]).behavior == "asymptotic"
    assert classify([curve], noiseless=True).behavior == "oscillating"


@pytest.mark.parametrize("seed", range(5))
def test_a_plunge_and_then_heavy_tailed_noise_is_asymptotic(seed):
    assert classify([2.3 * np.exp(-STEP / 4) + 0.03 * np.exp(1.3 * normal(seed))]).behavior == "asymptotic"


def test_a_rate_drop_and_a_long_fixed_batch_order_are_not_oscillation():
    staircase = FALL + 0.3 * (STEP < 500) + 0.1 * (STEP < 750)
    assert classify([staircase + 0.01 * normal(0)]).behavior == "asymptotic"
    assert classify([FALL + 0.05 * np.tile(normal(0, 40), 25)]).behavior == "asymptotic"


def test_peers_explain_a_short_fixed_batch_order_and_a_hard_stretch_of_data():
    for shared, alone in ((0.05 * np.cos(STEP * np.pi / 2), "oscillating"), (abs(STEP - 700) < 4, "mixed")):
        batches = shared + 0.02 * normal(0)
        curve, *peers = (FALL**pace + batches + 0.002 * normal(pace) for pace in (1, 2, 3))
        assert classify([curve]).behavior == alone
        assert classify([curve], [[*peers, [5, 9, np.nan], []]]).behavior == "asymptotic"


def test_peers_reveal_a_swing_beneath_batch_noise():
    batches = 0.1 * normal(0)
    curve = FALL + batches + 0.04 * np.sin(STEP)
    assert classify([curve]).behavior == "asymptotic"
    assert classify([curve], [[FALL**2 + batches]]).behavior == "oscillating"


def test_easy_last_batches_on_one_seed_are_not_start_dependence():
    fall, batches = FALL[:: len(FALL) // 33][:33], [0.05 * normal(seed)[:33] for seed in (0, 1)]
    batches[1][-3:-1] -= 0.6
    curves, peers = [fall + noise for noise in batches], [[1.1 * fall + noise] for noise in batches]
    assert classify(curves).behavior == "start-dependent"
    assert classify(curves, peers).behavior == "asymptotic"


def test_an_identical_peer_leaves_nothing_to_call_a_swing():
    curve = FALL + 0.03 * normal(0)
    assert classify([curve], [[2 * curve]]).behavior == "asymptotic"


def test_peers_show_that_a_fall_is_negligible_but_an_exploding_one_is_no_yardstick():
    assert classify([1 - 1e-6 * STEP], [[FALL]]).behavior == "stalled"
    assert classify([FALL], [[FALL + 1e4 * (STEP == 2)]]).behavior == "asymptotic"


def test_oscillation_is_judged_while_the_rate_is_high():
    curve = FALL + 0.2 * np.maximum(1 - STEP / 900, 0) ** 2 * np.sin(STEP) + 0.002 * normal(0)
    assert classify([curve]).behavior == "asymptotic"
    assert classify([curve], high_rate_share=0.6).behavior == "oscillating"


def test_an_early_explosion_that_never_gets_back_to_the_untrained_loss_is_divergence():
    curve = np.append(2.3, 40 + 3000 * FALL + 10 * np.abs(normal(0)))
    assert classify([curve]).behavior == "diverged"


@pytest.mark.parametrize(
    ("curves", "behavior"),
    [
        ([[3, 1e300, np.inf]], "diverged"),
        ([[np.nan] * 50], "diverged"),
        ([np.where(STEP == 500, np.nan, FALL)], "mixed"),
        ([FALL, [1, np.nan]], "mixed"),
        ([FALL] * 99 + [[1, np.nan]], "asymptotic"),
        ([np.zeros(20)], "stalled"),
        ([np.linspace(0, -50, 20)], "asymptotic"),
        ([np.linspace(0, 50, 200)], "diverged"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_edges(curves, behavior):
    finding = classify(curves)
    assert (finding.behavior, finding.too_few_points) == (behavior, False)


@pytest.mark.parametrize("curve", [[], [1.0], [3, 2, 1]])
def test_short_curves_are_not_judged(curve):
    assert classify([curve]).too_few_points
