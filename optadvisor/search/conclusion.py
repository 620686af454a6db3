"""A run's journal becomes its findings."""

from collections.abc import Sequence

from optadvisor.request import Budget, Request
from optadvisor.search.journal import Lap
from optadvisor.search.outlook import larger_budgets, prospect
from optadvisor.search.prober import Purse
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import CohortRecord
from optadvisor.verdict.choice import CHANCE_NEEDED
from optadvisor.verdict.decisions import Decisions
from optadvisor.verdict.findings import findings_of
from optadvisor.verdict.result import Findings


def decisions_of(laps: Sequence[Lap]) -> Decisions:
    return next((lap.decisions for lap in reversed(laps) if lap.decisions), Decisions())


def conclude(
    run: str, request: Request, profile: Profile, records: Sequence[CohortRecord], laps: Sequence[Lap]
) -> Findings:
    """Pure, so any priority can be applied without new probes."""
    seconds = sum(lap.clock[-1] for lap in laps if lap.clock)
    findings = findings_of(run, request, profile, records, decisions_of(laps), seconds)
    if not _is_unsure(findings):
        return findings
    purse = Purse.of(Budget(runs=1), profile, laps[-1].slots if laps else 1)
    purse.times.learn(records)
    spent = findings.cost.runs
    now = prospect(spent, purse).model_copy(update={"seconds": findings.cost.seconds}) if spent else None
    return findings.model_copy(update={"prospect": now, "outlook": larger_budgets(spent, purse)})


def _is_unsure(findings: Findings) -> bool:
    if findings.verdict != "keep":
        return findings.verdict == "unmeasured"
    rival = findings.challenger and findings.challenger.forecast
    return bool(rival and rival.chance_better > 1 - CHANCE_NEEDED and not findings.settled)
