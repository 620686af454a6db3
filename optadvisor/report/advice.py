"""The result of a run: what `recommend --json` prints and `optadvisor.recommend` returns."""

import pkgutil
from collections.abc import Sequence
from pathlib import Path

from optadvisor.report.answer import Answer
from optadvisor.report.budgets import surer
from optadvisor.report.explanation import limits, reasons
from optadvisor.report.files import export_file
from optadvisor.report.lead import confidence, headline
from optadvisor.report.options import alternatives
from optadvisor.report.page import html_fragment
from optadvisor.report.summary import plain_text
from optadvisor.request import Request
from optadvisor.search.conclusion import conclude
from optadvisor.search.journal import Lap
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import CohortRecord
from optadvisor.verdict.recommendation import option_of
from optadvisor.verdict.result import Findings


class Advice(Answer):
    def export(
        self,
        path: str | Path,
        *,
        optimizer: str | None = None,
        option: str | None = None,
        force: bool = False,
    ) -> None:
        """Write the settings (`.py`, `.json`) or the report (`.html`)."""
        export_file(self, Path(path), optimizer=optimizer, option=option, force=force)

    def apply(self, target: object, *, option: str = "best") -> None:
        """Put the settings in place in a `Trainer` or a `LightningModule`."""
        put = pkgutil.resolve_name("optadvisor.trials.script.objects:apply")  # by name, as it imports torch
        put(target, option_of(self, option).recommendation, self.profile)

    def __str__(self) -> str:
        return plain_text(self)

    def __repr__(self) -> str:
        return f"<Advice {self.verdict}: {self.headline}>"

    def _repr_html_(self) -> str:
        return html_fragment(self)


def tell(findings: Findings) -> Advice:
    """Put findings into words. Nothing is decided here."""
    return Advice(
        **{name: getattr(findings, name) for name in Findings.model_fields},
        headline=headline(findings),
        confidence=confidence(findings),
        alternatives=alternatives(findings),
        surer=surer(findings),
        reasons=tuple(reasons(findings)),
        limits=tuple(limits(findings)),
    )


def advise(
    run: str, request: Request, profile: Profile, records: Sequence[CohortRecord], laps: Sequence[Lap]
) -> Advice:
    return tell(conclude(run, request, profile, records, laps))
