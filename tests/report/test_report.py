import re
from html.parser import HTMLParser

import pytest

from optadvisor.report.page import report_html
from optadvisor.report.plots import Line, curves_plot, plots
from optadvisor.report.tables import probe_tables
from tests.tui.fakes import stored_advice, unconfirmed, unmeasured

HOSTILE = "<script>alert(1)</script> & $x_$ {{ 7 * 7 }}"


class Page(HTMLParser):
    def __init__(self, advice):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.html = report_html(advice)
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(("name", "charts"), [("digits", 3), ("released", 2), ("rosenbrock", 4)])
def test_the_page_holds_the_result_and_needs_no_network(name, charts):
    advice = stored_advice(name)
    page = Page(advice)
    assert page.tags.count("svg") == charts
    for said in (
        advice.headline,
        advice.confidence,
        *advice.alternatives,
        *advice.reasons,
        *advice.limits,
        advice.request.command(),
    ):
        assert said in page.text
    links = [value for key, value in page.attributes if key.endswith(("href", "src"))]
    assert all(link.startswith(("#", "data:")) for link in links + re.findall(r"url\((.*?)\)", page.html))
    assert not {"script", "iframe", "img"} & set(page.tags)


def test_users_text_stays_text():
    advice = stored_advice(headline=HOSTILE, score_name=HOSTILE, limits=(HOSTILE,))
    source = advice.request.source.model_copy(update={"target": "<b>.py", "arguments": (HOSTILE,)})
    page = Page(advice.model_copy(update={"request": advice.request.model_copy(update={"source": source})}))
    assert "script" not in page.tags
    assert "<b>.py" in page.text
    assert page.text.count(HOSTILE) >= 5  # among them a chart's axis


def test_an_unconfirmed_leader_is_marked_and_an_unmeasured_run_has_no_charts():
    assert "Best rival: Muon" in Page(unconfirmed(stored_advice())).text
    page = Page(unmeasured(stored_advice()))
    assert "Best guess, not proven" in page.text
    assert "svg" not in page.tags and "AUC" not in page.text


def test_shorter_probes_have_their_own_table_and_are_not_plotted():
    first, *others, last = stored_advice("released").candidates
    confirmed = first.model_copy(update={"probed": first.probed.model_copy(update={"steps": 600, "lr": 7})})
    leaders, short = [confirmed, *others], last.model_copy(update={"probe_steps": 25, "finalist": False})
    advice = stored_advice("released", candidates=(*leaders, short))
    names = [entry.name for entry in leaders]
    assert [line.label for line in plots(advice)["curves"].lines] == names
    longer, shorter = probe_tables(advice)
    assert [row.cells["optimizer"] for row in longer.rows] == names
    assert longer.rows[0].cells["lr"] == "-"  # the first release did not store that probe's rate
    assert (shorter.title, shorter.grid[1][0]) == ("Measured in probes of 25 steps", "LAMB")


def test_the_valley_has_the_runs_own_steepness():
    advice = stored_advice("rosenbrock")
    assert plots(advice)["paths"].valley == 100
    for arguments in (("--b", "10.0"), ("--b=10",)):
        source = advice.request.source.model_copy(update={"arguments": arguments})
        request = advice.request.model_copy(update={"source": source})
        assert plots(advice.model_copy(update={"request": request}))["paths"].valley == 10


@pytest.mark.parametrize(
    ("losses", "is_log"),
    [([1, 1e-9, 0], True), ([0, 0], False), ([-1, -5, 1e30], False), ([2, 1, 1e30], True), ([3], False)],
)
def test_any_curve_has_an_axis_that_an_explosion_does_not_flatten(losses, is_log):
    plot = curves_plot([Line("a", tuple(enumerate(losses)), 0)], "", is_noisy=False)
    low, high = plot.y_range
    assert low < min([loss for loss in losses if loss] or [0]) <= losses[0] < high < 1000
    assert plot.log_y == is_log
