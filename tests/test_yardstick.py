import math

import pytest

from benchmarks.yardstick import DATA_SET, DEVELOPMENT, SET_ASIDE, results
from benchmarks.yardstick.figures import Figures, gap_closed


def test_no_data_set_is_on_both_sides():
    assert not {DATA_SET[name] for name in SET_ASIDE} & {DATA_SET[name] for name in DEVELOPMENT}


@pytest.mark.parametrize(("score", "gap"), [(2, 0), (1.5, 0.5), (0, 1.25), (math.inf, -1)])
def test_the_gap_is_capped_and_floored(score, gap):
    assert gap_closed(score, start=2, goal=1) == gap


def test_accuracies_are_judged_on_the_right_split_and_in_the_right_direction(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "RESULTS", tmp_path)
    monkeypatch.setattr(results, "commit", lambda: "abc")
    stored = results.Results("races", "toy")
    for name, score in (("default", -0.5), ("best", -0.9)):
        stored.get(dict, kind="anchor", name=name, test=[score], validation=[score])
    forecast = {"low": 0.9, "high": 1, "chance_better": 0.95}
    pick = {"test": [-0.8], "validation": [-0.95], "is_baseline": False, "forecast": forecast}
    for baseline in ("default", "best"):
        stored.get(dict, kind="race", budget=1, baseline=baseline, verdict="switch", pick=pick)

    figures = Figures("races", ["toy"])
    assert figures.race_gaps(1) == {"toy": [pytest.approx(0.75)]}
    assert [race["baseline"] for race in figures.switches()[1]] == ["best"]
    assert [race["baseline"] for race in figures.real_gains()] == ["default"]
    assert figures.covered() == [True, True]
    assert figures.chances() == [(0.95, True)] * 2
