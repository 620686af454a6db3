"""The result of a run: what `recommend --json` prints and `optadvisor.recommend` returns."""

from collections.abc import Sequence
from pathlib import Path

from optadvisor.report.answer import Answer
from optadvisor.report.explanation import Explanation
from optadvisor.report.files import export_file
from optadvisor.report.summary import html_fragment, plain_text
from optadvisor.request import Request
from optadvisor.search.journal import Lap
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import CohortRecord
from optadvisor.verdict.assessment import Assessment
from optadvisor.verdict.findings import findings_of


class Advice(Answer):
    def export(self, path: str | Path, *, optimizer: str | None = None, force: bool = False) -> None:
        """Write the settings (`.py`, `.json`) or the report (`.html`)."""
        export_file(self, Path(path), optimizer=optimizer, force=force)

    def __str__(self) -> str:
        return plain_text(self)

    def __repr__(self) -> str:
        return f"<Advice {self.verdict}: {self.headline}>"

    def _repr_html_(self) -> str:
        return html_fragment(self)


def advise(
    run: str, request: Request, profile: Profile, records: Sequence[CohortRecord], laps: Sequence[Lap]
) -> Advice:
    found = Assessment([seen for record in records for seen in record.observations], request, profile)
    findings = findings_of(run, found, seconds=sum(lap.clock[-1] for lap in laps if lap.clock))
    explanation = Explanation(found, findings.recommendation, findings.candidates, findings.baseline)
    return Advice(
        **dict(findings),
        headline=explanation.headline(),
        confidence=explanation.confidence(),
        reasons=tuple(explanation.reasons()),
        limits=tuple(explanation.limits()),
    )
