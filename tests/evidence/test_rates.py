import math

import pytest

from optadvisor.evidence.pairs import paired_gain, sample_noise
from optadvisor.evidence.rates import fitted_rate, open_side, safe_range


def parabola(*rates):
    return [(rate, math.log10(rate / 0.013) ** 2) for rate in rates]


def test_the_fit_finds_a_rate_between_the_grid_points():
    assert fitted_rate(parabola(0.003, 0.01, 0.04)) == pytest.approx(0.013)


def test_the_fit_leans_away_from_a_cliff():
    assert 0.005 < fitted_rate([(0.003, 2), (0.01, 1), (0.03, math.inf)]) < 0.01


def test_an_edge_is_reported_and_never_passed():
    assert (open_side(parabola(0.001, 0.003)), fitted_rate(parabola(0.001, 0.003))) == (1, 0.003)


def test_the_safe_range_is_where_the_parabola_crosses_the_tolerance():
    assert safe_range(parabola(0.0013, 0.013, 0.13), 0.25) == pytest.approx((10**-0.5, 10**0.5))
    assert safe_range(parabola(0.01, 0.013), 0.25) == pytest.approx((0.01 / 0.013, 1))


def test_noise_combines_the_seeds_and_the_sample():
    from_sample = sample_noise([[1, 1, 1, 1]], [[2, 0, 2, 0]])
    gain = paired_gain([-2.0, -1.0], [-1.0, 2.0], from_sample)
    assert (gain.mean, gain.wins) == (2, 2)
    assert gain.noise == pytest.approx(math.hypot(1, 3**-0.5))
