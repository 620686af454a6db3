"""Exporting each of the three options."""

import json

import pytest

from optadvisor.errors import InputError
from optadvisor.report.commands import next_steps
from optadvisor.report.files import export_text
from optadvisor.report.scores import digits, ranged
from optadvisor.verdict.result import Interval
from optadvisor.wording import figure
from tests.tui.fakes import stored_advice


@pytest.fixture
def advice():
    """Its fastest option has the best's very settings, for half the steps."""
    advice = stored_advice()
    best, smallest, _ = advice.options
    timed = {
        "equal_time_steps": 300,
        "at_equal_time": best.forecast.baseline,
        "chance_better_at_equal_time": 0.6,
    }
    fastest = best.model_copy(update={"id": "fastest", "forecast": best.forecast.model_copy(update=timed)})
    return advice.model_copy(update={"options": (best, smallest, fastest)})


def test_each_option_is_exported_with_its_own_settings_length_and_forecast(advice):
    for option, steps, verdict in zip(advice.options, (600, 600, 300), ("switch", None, None), strict=True):
        content = json.loads(export_text(advice, ".json", option=option.id))
        assert content["recommendation"] == option.recommendation.model_dump(mode="json")
        assert (content["steps"], content["verdict"]) == (steps, verdict)
        module = export_text(advice, ".py", option=option.id)
        assert f"steps={steps}" in module and ("Verdict: switch" in module) == bool(verdict)
    assert "Chance that it is better: 60%" in module.replace("\n# ", " ")


@pytest.mark.parametrize(
    ("name", "wanted", "cause"),
    [
        ("digits", {"option": "quickest"}, "best, smallest-change and fastest"),
        ("digits", {"option": "best", "optimizer": "adamw"}, "not both"),
        ("released", {"option": "fastest"}, "stored without"),
    ],
)
def test_an_option_that_is_not_there_is_refused(name, wanted, cause):
    with pytest.raises(InputError, match=cause):
        export_text(stored_advice(name), ".py", **wanted)


def test_a_model_given_as_objects_is_told_what_to_call_and_not_what_to_type(advice):
    source = advice.request.source.model_copy(update={"in_memory": True, "kind": "trainer"})
    given = advice.model_copy(update={"request": advice.request.model_copy(update={"source": source})})
    commands = [step.command for step in next_steps(given)]
    assert commands[0] == "advice.apply(trainer)"
    assert not any("optadvisor " in command or "--" in command for command in commands)


@pytest.mark.parametrize(
    ("scores", "shown"),
    [
        ((0.41, 0.39, 0.46), "0.41 (0.39 to 0.46)"),
        ((0.98341, 0.98302, 0.98377), "0.9834 (0.9830 to 0.9838)"),
        ((31_234, 20_111, 46_789), "31,000 (20,000 to 47,000)"),
        ((-2.71e-8, -4e-8, 0), "-2.7e-8 (-4.0e-8 to 0)"),
    ],
)
def test_a_forecast_has_the_digits_that_its_range_can_bear(advice, scores, shown):
    interval = Interval(**dict(zip(("score", "low", "high"), scores, strict=True)))
    forecast = advice.forecast.model_copy(update={**dict(interval), "baseline": interval})
    assert ranged(interval, digits(advice.model_copy(update={"forecast": forecast, "options": ()}))) == shown
    assert figure(0.9996, 3) == "1.00"
