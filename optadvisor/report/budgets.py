"""What budgets would take, and how much surer they should be."""

from collections.abc import Sequence

from optadvisor.report.unmeasured import is_meaningless
from optadvisor.verdict.result import Findings, Prospect
from optadvisor.wording import chance, duration, percent

BUDGET_MEANING = "1x is as many steps as your run, shared among short trial runs (probes)."


def budget(prospect: Prospect) -> str:
    """As `--budget` takes it."""
    return f"{float(f'{prospect.runs:.2g}'):g}x"


def _precision(prospect: Prospect) -> str:
    return f"±{percent(prospect.margin)}"


def budget_line(prospect: Prospect) -> str:
    return (
        f"{budget(prospect)} takes about {duration(prospect.seconds)}, should forecast to {_precision(prospect)}, "
        f"and find {chance(prospect.gains_found)} of real gains of 3% or more."
    )


def budget_table(prospects: Sequence[Prospect]) -> list[list[str]]:
    """The same for a narrow place: headings, and then a row for each."""
    rows = [
        [budget(one), duration(one.seconds), _precision(one), chance(one.gains_found)] for one in prospects
    ]
    return [["budget", "time", "forecast", "3% gains found"], *rows]


def larger_budgets(findings: Findings) -> tuple[Prospect, ...]:
    """None where the measurement itself is in doubt, and that sentence has its own remedy."""
    return () if findings.unmeasured == "doubt" else findings.outlook


def surer(findings: Findings) -> str | None:
    if not larger_budgets(findings):
        return None
    first, *others = findings.outlook
    if is_meaningless(findings):  # how sure a forecast would be is unknown until something learns
        times = [f"{budget(one)} about {duration(one.seconds)}" for one in others]
        return f"A budget of {', '.join([f'{budget(first)} takes about {duration(first.seconds)}', *times])}."
    said = ["More budget would make it surer."]
    if now := findings.prospect:
        said.append(
            f"This race's {budget(now)} forecasts to about {_precision(now)}, "
            f"and finds {chance(now.gains_found)} of real gains of 3% or more."
        )
    larger = [
        f"{budget(one)} (about {duration(one.seconds)}): {_precision(one)} and {chance(one.gains_found)}."
        for one in (findings.outlook if now else others)
    ]
    return " ".join([*said, *([] if now else [budget_line(first)]), *larger])
