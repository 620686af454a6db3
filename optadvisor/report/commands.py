"""What to run next."""

from dataclasses import dataclass

from optadvisor.report.budgets import budget, larger_budgets
from optadvisor.report.options import Offer, offers
from optadvisor.report.unmeasured import is_meaningless
from optadvisor.verdict.recommendation import option_of
from optadvisor.verdict.result import Findings, Option
from optadvisor.wording import duration, listed

VERIFYING_SEEDS = 2


@dataclass(frozen=True)
class NextStep:
    purpose: str
    command: str
    remark: str = ""


def _verifying_seconds(option: Option, findings: Findings) -> float | None:
    if option.seconds is None or findings.baseline_seconds is None:
        return None
    return VERIFYING_SEEDS * (option.seconds + findings.baseline_seconds)


def option_words(option: Option) -> list[str]:
    return [] if option.id == "best" else ["--option", option.id]


def next_steps(findings: Findings) -> list[NextStep]:
    """Commands, or for a model that was given as objects, lines of Python."""
    source, run, best = findings.request.source, findings.run, option_of(findings, "best")
    others = [offer for offer in offers(findings) if offer.option.id != "best"]
    more = next(map(budget, larger_budgets(findings)), None)
    if source.in_memory:
        return _in_python(findings, others, more)
    steps = []
    if findings.verdict != "keep" and not best.recommendation.is_baseline:
        steps.append(NextStep("Train with it", f"optadvisor train {run}"))
        steps += _verifying(best, "Check it at full length first", findings)
    elif findings.challenger:  # which is what `verify` then takes
        rival = offers(findings)[0]
        steps += _verifying(rival.option, f"Try the {rival.title.lower()} at full length", findings)
    steps.append(NextStep("Write the settings", f"optadvisor export {run} -o optimizer.py"))
    if more:
        steps.append(NextStep("For a surer answer", f"optadvisor recommend --resume {run} --budget {more}"))
    if others:
        flags = [" ".join(option_words(offer.option)) for offer in others]
        steps.append(NextStep("For another option, add", listed(flags, "or")))
    return steps


def _verifying(option: Option, purpose: str, findings: Findings) -> list[NextStep]:
    if is_meaningless(findings) or (findings.confirmation and findings.confirmation.verified):
        return []
    seconds = _verifying_seconds(option, findings)
    command = f"optadvisor verify {findings.run}"
    return [NextStep(purpose, command, f"about {duration(seconds)}" if seconds else "")]


def _in_python(findings: Findings, others: list[Offer], more: str | None) -> list[NextStep]:
    holder = {"trainer": "trainer", "lightning": "module"}.get(findings.request.source.kind)
    steps = [NextStep("Put it in place", f"advice.apply({holder})")] if holder else []
    if findings.verdict != "keep" or findings.challenger:
        given = f"advice, {holder}" if holder else "advice, ..."
        steps.append(NextStep("Check it at full length", f"optadvisor.verify({given})"))
    steps.append(NextStep("Write the settings", 'advice.export("optimizer.py")'))
    if more:
        steps.append(
            NextStep(
                "For a surer answer", f'optadvisor.recommend(..., resume="{findings.run}", budget="{more}")'
            )
        )
    if others:
        keywords = [f'option="{offer.option.id}"' for offer in others]
        steps.append(NextStep("For another option, add", listed(keywords, "or")))
    return steps
