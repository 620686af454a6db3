"""The result's parts in their order, which every interface follows, and the result as plain text."""

from collections.abc import Iterator

from optadvisor.report.answer import Answer
from optadvisor.report.commands import NextStep, next_steps
from optadvisor.report.tables import Table, forecast_table, probe_tables
from optadvisor.report.terms import legend
from optadvisor.wording import columns


def paragraphs(advice: Answer) -> list[str]:
    """What follows the first lines."""
    return [*advice.alternatives, *filter(None, [advice.surer])]


def evidence(advice: Answer) -> Iterator[tuple[list[Table], dict[str, str]]]:
    """The forecasts and then the measurements, each with the terms that they use."""
    for tables in (list(filter(None, [forecast_table(advice)])), probe_tables(advice)):
        if tables:
            yield tables, legend(tables)


def sections(advice: Answer) -> dict[str, tuple[str, ...]]:
    return {heading: said for heading, said in (("Why", advice.reasons), ("Limits", advice.limits)) if said}


def step_cells(step: NextStep) -> tuple[str, str]:
    return f"{step.purpose}:", f"{step.command}  ({step.remark})" if step.remark else step.command


def plain_text(advice: Answer) -> str:
    blocks = [f"{advice.headline}\n{advice.confidence}", "\n".join(paragraphs(advice))]
    blocks.append(columns([step_cells(step) for step in next_steps(advice)]))
    for tables, terms in evidence(advice):
        blocks += [f"{table.title}:\n{columns(table.grid)}" for table in tables]
        blocks[-1] += "".join(f"\n  {term}: {meaning}" for term, meaning in terms.items())
    for heading, sentences in sections(advice).items():
        blocks.append("\n".join([f"{heading}:", *(f"- {sentence}" for sentence in sentences)]))
    return "\n\n".join(filter(None, blocks))
