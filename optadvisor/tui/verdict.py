"""The top of the result: what to do, and how sure that is."""

from textual.app import ComposeResult
from textual.containers import Vertical

from optadvisor.report.advice import Advice
from optadvisor.report.budgets import budget, larger_budgets
from optadvisor.tui.frame import Words
from optadvisor.wording import duration


def _hint(advice: Advice, is_finished: bool) -> str:
    if not is_finished:
        return "Stopped early. This is what was measured so far; press r to resume."
    said = []
    if advice.unconfirmed:
        said.append(
            f"Press c to try {advice.profile.candidate(advice.unconfirmed).name} briefly on fresh seeds."
        )
    if larger := larger_budgets(advice):
        times = ", ".join(f"{budget(one)} in {duration(one.seconds)}" for one in larger)
        said.append(f"Press m for a surer answer: {times}.")
    elif advice.verdict == "unmeasured" and not advice.doubt:
        said.append("Press m to give this run more budget.")
    return " ".join(said)


class Verdict(Vertical):
    def compose(self) -> ComposeResult:
        yield Words(id="headline")
        yield Words(id="confidence", classes="more")
        yield Words(id="next", classes="more warning")

    def show(self, advice: Advice, is_finished: bool) -> None:
        said = {
            "headline": advice.headline,
            "confidence": advice.confidence,
            "next": _hint(advice, is_finished),
        }
        for name, text in said.items():
            self.query_one(f"#{name}", Words).say(text)
        self.border_title = f"Verdict: {advice.verdict}"
        self.set_classes(advice.verdict)
