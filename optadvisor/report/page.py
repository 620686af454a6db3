"""The result as HTML: the offline report, and what a notebook shows."""

from typing import Any

from optadvisor.report.answer import Answer
from optadvisor.report.commands import next_steps
from optadvisor.report.explanation import story
from optadvisor.report.picture import forecast_picture
from optadvisor.report.plots import plots
from optadvisor.report.python import python_module
from optadvisor.report.settings import loop_sentences
from optadvisor.report.summary import evidence, paragraphs, sections
from optadvisor.report.tables import label, raced


def _shared(advice: Answer) -> dict[str, Any]:
    from optadvisor.report.figures import forecast_svg  # matplotlib is slow to import

    picture = forecast_picture(advice)
    return {
        "advice": advice,
        "paragraphs": paragraphs(advice),
        "picture": picture and (picture, forecast_svg(picture)),
        "next_steps": next_steps(advice),
        "evidence": list(evidence(advice)),
        "sections": sections(advice),
    }


def html_fragment(advice: Answer) -> str:
    from optadvisor.report.charts import render

    return render("notebook.html.jinja", **_shared(advice))


def report_html(advice: Answer) -> str:
    from optadvisor.report.charts import render
    from optadvisor.report.figures import plot_svg

    is_theirs = advice.recommendation.is_baseline  # that export only points at the user's file
    return render(
        "report.html.jinja",
        **_shared(advice),
        baseline=label(advice.baseline, advice),
        requirements=loop_sentences(advice.recommendation),
        raced=[(label(one, advice), said) for one in raced(advice) if (said := story(one))],
        charts=[(plot, plot_svg(plot)) for plot in plots(advice).values()],
        code=None if is_theirs else python_module(advice, advice.recommendation),
    )
