"""The top of the result: what to use, and how sure that is."""

from textual.app import ComposeResult
from textual.containers import Vertical

from optadvisor.report.advice import Advice
from optadvisor.report.page import leader_settings
from optadvisor.tui.frame import Words
from optadvisor.verdict.result import Candidate


def _featured(advice: Advice) -> Candidate | None:
    """The candidate whose settings head the result."""
    if advice.verdict == "unmeasured":
        return None
    if advice.verdict == "keep" and not advice.unconfirmed:
        return advice.baseline
    name = advice.unconfirmed or advice.recommendation.optimizer
    return next((entry for entry in advice.candidates if entry.optimizer == name), None)


def _evidence(entry: Candidate | None) -> str:
    if entry is None or entry.behavior is None:
        return ""
    facts = [f"Behaviour: {entry.behavior}"]
    if entry.auc is not None:
        facts.append(f"AUC: {entry.auc:.4g}")
    if entry.robustness is not None:
        facts.append(f"Safe lr range: {entry.robustness:.1f} decades")
    return "   ".join(facts)


class Verdict(Vertical):
    def compose(self) -> ComposeResult:
        yield Words(id="headline")
        yield Words(id="evidence", classes="more")
        yield Words(id="confidence", classes="more")
        yield Words(id="next", classes="more warning")

    def show(self, advice: Advice, is_finished: bool) -> None:
        leader = leader_settings(advice)
        said = {"headline": advice.headline, "confidence": advice.confidence, "next": ""}
        if leader:
            said["headline"] = f"Unconfirmed leader: {leader}."
            said["confidence"] = f"Until it is confirmed: {advice.headline}"
            said["next"] = "Press c to race it against the baseline on fresh seeds."
        elif advice.verdict == "unmeasured":
            said["next"] = "Press m to give this run more budget."
        if not is_finished:
            said["next"] = "Stopped early. This is what was measured so far; press r to resume."
        for name, text in (said | {"evidence": _evidence(_featured(advice))}).items():
            self.query_one(f"#{name}", Words).say(text)
        kind = "unconfirmed" if leader else advice.verdict
        self.border_title = f"Verdict: {kind}"
        self.set_classes(kind)
