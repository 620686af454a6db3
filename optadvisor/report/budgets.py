"""What budgets would take, and how much surer they should be."""

from collections.abc import Sequence

from optadvisor.report.unmeasured import is_meaningless
from optadvisor.verdict.result import Findings, Prospect
from optadvisor.wording import chance, columns, duration, listed, percent

BUDGET_TERMS = (
    "1x is as many steps as your run, shared among short trial runs (probes).",
    "The forecast's error, and the share found of gains of 3% or more, are from other models.",
)


def budget(prospect: Prospect) -> str:
    """As `--budget` takes it."""
    return f"{float(f'{prospect.runs:.2g}'):g}x"


def _precision(prospect: Prospect) -> str:
    return f"±{percent(prospect.margin)}"


def budget_table(prospects: Sequence[Prospect]) -> str:
    rows = [
        [budget(one), duration(one.seconds), _precision(one), chance(one.gains_found)] for one in prospects
    ]
    return columns([["budget", "time", "error", "gains found"], *rows]) if rows else ""


def larger_budgets(findings: Findings) -> list[Prospect]:
    """None where the measurement is in doubt, unless a larger budget is that doubt's remedy."""
    if findings.doubt and "budget" not in findings.doubt:
        return []
    had = findings.request.budget
    return [one for one in findings.outlook if had.seconds or one.runs > (had.runs or 0)]


def surer(findings: Findings) -> str | None:
    if not (larger := larger_budgets(findings)):
        return None
    opening = "A larger budget (1x is as many steps as your run)"
    if is_meaningless(findings):  # how sure a forecast would be is unknown until something learns
        return f"{opening} takes {listed([f'about {duration(one.seconds)} for {budget(one)}' for one in larger])}."
    found = [
        f"{budget(one)} (about {duration(one.seconds)}) found {chance(one.gains_found)}" for one in larger
    ]
    if now := findings.prospect:
        found.insert(0, f"{budget(now)} (as here) found {chance(now.gains_found)}")
    found[0] += " of the real gains of 3% or more"
    return f"{opening} would make it surer. On other models, {listed(found)}."
