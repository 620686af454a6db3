"""A run's journal becomes its findings."""

from collections.abc import Sequence

from optadvisor.request import Request
from optadvisor.search.journal import Lap
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import CohortRecord
from optadvisor.verdict.assessment import Assessment
from optadvisor.verdict.findings import findings_of
from optadvisor.verdict.result import Findings, Option


def conclude(
    run: str, request: Request, profile: Profile, records: Sequence[CohortRecord], laps: Sequence[Lap]
) -> Findings:
    """Pure, so any priority can be applied without new probes."""
    found = Assessment([seen for record in records for seen in record.observations], request, profile)
    findings = findings_of(run, found, seconds=sum(lap.clock[-1] for lap in laps if lap.clock))
    return findings.model_copy(
        update={"options": (Option(id="best", recommendation=findings.recommendation),)}
    )
