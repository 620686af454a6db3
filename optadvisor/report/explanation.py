"""Why the advice is what it is, and what was not measured. Each sentence tells one stored value."""

from collections.abc import Iterator

from optadvisor.guide.answers import Answers
from optadvisor.report.lead import MERITS
from optadvisor.report.scores import digits, ranged
from optadvisor.report.seeds import fresh_seeds
from optadvisor.report.settings import fine_print, loop_sentences
from optadvisor.report.tables import label
from optadvisor.report.unmeasured import is_meaningless
from optadvisor.targets.profile import HELD_OUT_KINDS
from optadvisor.verdict.result import Candidate, Edge, Findings, Tie
from optadvisor.wording import capital, counted, listed, percent, rate, sentence, size

EDGES: dict[Edge, str] = {
    "highest": "In {probes}, {name} did best at the highest rate tried, so a higher one may be better still.",
    "lowest": "In {probes}, {name} did best at the lowest rate tried, so a lower one may be better still.",
    "only": "The probes did not pin down the best rate for {name}, so it is estimated in part from other models.",
}
OUTCOMES = {"skipped": "Not tried", "diverged": "Diverged in every probe", "failed": "Failed"}


def leader(findings: Findings) -> Candidate | None:
    """The candidate that the result is about: the one recommended, or else the baseline's challenger."""
    name = (findings.challenger or findings).recommendation.optimizer
    entries = (one for one in findings.candidates if one.status == "ok" and one != findings.baseline)
    return next((one for one in entries if one.optimizer == name), None)


def reasons(findings: Findings) -> Iterator[str]:
    recommended, first = findings.recommendation, leader(findings)
    if first and not is_meaningless(findings):
        yield (
            f"The forecast comes from {counted(findings.cost.trials, 'trial run')} (probes) on your model, "
            "and from how other models have behaved."
        )
        yield from _choice(first, findings)
        yield from _rates(first, findings)
        if (pairs := findings.confirmation) and not pairs.verified:
            yield fresh_seeds(pairs, findings)
        yield from _guide(first, findings)
    elif findings.request.answers != Answers():
        yield from (why.cited for why in findings.guide.reasons if why.optimizer == recommended.optimizer)
    if findings.baseline.status == "diverged" and (ran := findings.baseline.probed):
        yield sentence(
            f"{findings.baseline.name} diverged in a probe of {ran.steps:,} steps at lr {rate(ran.lr)}"
        )
    if findings.overfits:
        yield "Your run looks set to overfit, and the forecast allows for that."
    if findings.settled and not is_meaningless(findings):
        yield "More probes would hardly have changed the answer."
    if details := fine_print(recommended, findings.profile):
        yield details
    if recommended.loop_requirements.keys() - {"batch_size"} and findings.request.source.kind == "model_file":
        yield f"Your loop must do as the probes did. {' '.join(loop_sentences(recommended))}"


def _choice(first: Candidate, findings: Findings) -> Iterator[str]:
    is_verified = findings.confirmation and findings.confirmation.verified  # which came after any tie
    if (tie := findings.tie) and len(tie.among) > 1 and not is_verified:
        yield from _tie(tie, findings)
        return
    rivals = {one.optimizer for one in findings.candidates if one.status != "skipped"}
    if len(rivals) < 2 or not first.forecast:
        return
    among = "alternatives" if findings.challenger else f"{len(rivals)} optimizers"
    sign = -1 if findings.profile.maximize else 1
    others = [one.forecast for one in findings.candidates if one.forecast and one != findings.baseline]
    is_ahead = all(sign * first.forecast.score <= sign * other.score for other in others)
    place = "has the best forecast" if is_ahead else "comes first, once the risk of a poor end is counted"
    pairs = findings.confirmation
    if not is_ahead and pairs and (pairs.optimizer, pairs.steps) == (first.optimizer, findings.steps):
        place = "came first before the runs at full length"
    yield f"Of the {among} that were tried, {label(first, findings)} {place}."


def _tie(tie: Tie, findings: Findings) -> Iterator[str]:
    labels = {one.optimizer: label(one, findings) for one in reversed(findings.candidates)}
    names = [labels.get(name, findings.baseline.name) for name in tie.among]
    known = next((one.prior for one in findings.candidates if one.optimizer == tie.among[0]), None)
    if tie.used_rosenbrock:
        why = f"on a test problem's ranks, and not on your model. {known or ''}".strip()
    elif tie.decided_by == "own-optimizer":
        why = "because you already use it"
    else:
        other = names[tie.among.index(tie.best_forecast)]
        why = f"because {MERITS[tie.decided_by].format(other)}" if tie.decided_by else "by a hair"
    close = sentence(f"{listed(names)} are too close for the forecast to tell apart")
    yield f"{close} {sentence(f'{names[0]} comes first {why}')}"


def _rates(first: Candidate, findings: Findings) -> Iterator[str]:
    if findings.verdict == "switch" and first.safe_rates and first.safe_rates[0] < first.safe_rates[1]:
        low, high = map(rate, first.safe_rates)
        yield f"With {first.name}, rates from {low} to {high} should do about as well."
    probed, settings = first.probed, first.settings
    if probed and probed.data_fraction < 1:
        yield (
            f"To see overfitting, {first.name} was probed for {percent(probed.steps / findings.steps)} of the steps "
            f"on {percent(probed.data_fraction)} of the data, so that examples repeat, as they will in your run."
        )
    if probed and settings and rate(probed.lr) != rate(settings.lr):
        shifts = ", since the best rate shifts with the length of a run" * (probed.steps < findings.steps)
        yield (
            f"{capital(first.name)}'s best probe of {probed.steps:,} steps had lr {rate(probed.lr)}. "
            f"Its {rate(settings.lr)} for your run is estimated from all the probes{shifts}."
        )


def _guide(first: Candidate, findings: Findings) -> Iterator[str]:
    """Only someone who answered the guide's questions knows what it is."""
    request, shortlist = findings.request, findings.guide.shortlist
    if request.optimizers or request.answers == Answers() or not shortlist:
        return
    if first.optimizer in shortlist:
        yield f"Your answers to the guide's questions point to {first.name} too."
        return
    for one in findings.candidates:
        if one.optimizer == shortlist[0]:
            said = f"Your answers to the guide's questions pointed to {one.name}"
            if one.status == "ok" and one.forecast:
                yield f"{said}, whose forecast is {ranged(one.forecast, digits(findings))}."
            elif one.note:
                yield sentence(f"{said}, but {one.note}")


def limits(findings: Findings) -> Iterator[str]:
    profile, longest, first = findings.profile, findings.longest_probe, leader(findings)
    yield from (*profile.notes, *(profile.script.unseen if profile.script else ()))
    if longest:
        length = f"{longest:,} of" if longest < findings.steps else "all"
        yield (
            f"The longest probe ran {length} your {findings.steps:,} steps. "
            f"Probes were scored on {HELD_OUT_KINDS[profile.held_out]}."
        )
    has_gone_on = first and first.rates_at and first.rates_at.steps < first.probe_steps
    if first and first.edge and not (has_gone_on or is_meaningless(findings)):
        probes = f"probes of {first.rates_at.steps:,} steps" if first.rates_at else "the probes"
        yield EDGES[first.edge].format(name=first.name, probes=probes)
    repeats = findings.steps > (profile.steps_per_epoch or 0)
    if profile.held_out == "upcoming":
        if not profile.script:  # which says so among what could not be seen
            yield "Overfitting was not measured: no data could be held out. Define val_dataloader to measure it."
    elif 0 < longest < findings.steps and repeats and findings.overfits is None:
        yield "The probes could not tell whether your run will overfit."
    yield from _left_out(findings)


def _left_out(findings: Findings) -> Iterator[str]:
    by_cause: dict[tuple[str, str], list[str]] = {}
    for one in findings.candidates:
        if one == findings.baseline and one.status == "diverged":
            continue  # which is among the reasons
        if one.left == "memory" and findings.memory_limit:
            needs = f" ({size(one.peak_bytes)})" if one.peak_bytes else ""
            by_cause.setdefault((f"Too large for {size(findings.memory_limit)}", ""), []).append(
                one.name + needs
            )
        elif one.status != "ok" and (findings.longest_probe or one.left != "budget"):
            note = "" if one.status == "diverged" else f" ({str(one.note).removesuffix('.')})"
            by_cause.setdefault((OUTCOMES[one.status], note), []).append(one.name)
    for outcome in dict.fromkeys(outcome for outcome, _ in by_cause):
        causes = [listed(names) + note for (kind, note), names in by_cause.items() if kind == outcome]
        yield f"{outcome}: {'; '.join(causes)}."


def story(entry: Candidate) -> str:
    """How its training went, and why it left the race."""
    return " ".join(filter(None, [entry.behavior_evidence, entry.note and sentence(entry.note)]))
