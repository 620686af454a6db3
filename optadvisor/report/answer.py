"""A run's findings, with the sentences that tell them."""

from optadvisor.verdict.result import Findings


class Answer(Findings):
    headline: str  # what to do
    confidence: str  # the forecast, how sure it is, and what it saves or costs
    alternatives: tuple[str, ...] = ()  # the other options that differ
    surer: str | None = None  # what larger budgets would buy, where the result is unsure
    reasons: tuple[str, ...]
    limits: tuple[str, ...]  # what was noticed, and what was not measured
