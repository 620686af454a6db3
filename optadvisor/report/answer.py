"""A run's findings, with the sentences that tell them."""

from optadvisor.verdict.result import Findings


class Answer(Findings):
    headline: str  # what to use
    confidence: str  # for which run, and how sure
    reasons: tuple[str, ...]
    limits: tuple[str, ...]  # what was not measured
