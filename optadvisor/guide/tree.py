"""From answers to a shortlist."""

import math
from typing import get_args

from optadvisor.catalog.cards import card
from optadvisor.guide.answers import Answers
from optadvisor.guide.content import Choice, Criterion, Note, Question, Reason, Rule, content
from optadvisor.record import Record

NOT_SURE = Choice(value=None, label="Not sure", detail="Leave this question unanswered.")
FULL_BATCHES = "It needs full batches: mini-batch noise misleads it."


class Guidance(Record):
    in_scope: bool
    shortlist: tuple[str, ...] = ()  # optimizer ids, best first
    reasons: tuple[Reason, ...] = ()  # in the shortlist's order; an optimizer may have several
    cautions: dict[str, str]  # by optimizer id
    remedies: tuple[Note, ...] = ()  # out of scope, the one remedy says so
    sanity_checks: tuple[Note, ...] = ()
    weights: dict[Criterion, float]  # multipliers for the ranking's tie-breakers


def questions() -> tuple[Question, ...]:
    """The questions in the order to ask them. The last choice of each is "not sure"."""
    return tuple(
        question.model_copy(update={"choices": (*question.choices, NOT_SURE)})
        for question in content().questions
    )


def consult(answers: Answers) -> Guidance:
    rules = [rule for rule in content().rules if getattr(answers, rule.field) == rule.value]
    weights = {
        criterion: math.prod(rule.weights.get(criterion, 1.0) for rule in rules)
        for criterion in get_args(Criterion)
    }
    if answers.no_gradients:
        return Guidance(in_scope=False, cautions={}, remedies=(content().out_of_scope,), weights=weights)

    reasons = _reasons_by_optimizer(rules)
    cautions = {name: FULL_BATCHES for name in reasons if card(name).capabilities.needs_full_batches}
    unsuited = cautions if any(rule.small_batches for rule in rules) else {}
    shortlist = sorted(reasons, key=lambda name: (name in unsuited, -len(reasons[name])))
    return Guidance(
        in_scope=True,
        shortlist=tuple(shortlist),
        reasons=tuple(reason for name in shortlist for reason in reasons[name]),
        cautions=cautions,
        remedies=tuple(remedy for rule in rules for remedy in rule.remedies),
        sanity_checks=content().sanity_checks,
        weights=weights,
    )


def _reasons_by_optimizer(rules: list[Rule]) -> dict[str, list[Reason]]:
    """Every answer's first choice comes before any second choice, so a cut shortlist still serves all."""
    placed = [pair for rule in rules for pair in enumerate(rule.reasons)] or [(0, content().default)]
    reasons: dict[str, list[Reason]] = {}
    for _, reason in sorted(placed, key=lambda pair: pair[0]):
        reasons.setdefault(reason.optimizer, []).append(reason)
    return reasons
