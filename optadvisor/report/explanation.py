"""Why the advice is what it is, and what was not measured. Each sentence tells one stored value."""

from collections.abc import Iterator

from optadvisor.guide.answers import Answers
from optadvisor.report.lead import MERITS
from optadvisor.report.scores import digits, ranged
from optadvisor.report.seeds import fresh_seeds
from optadvisor.report.settings import baseline_name, fine_print, loop_sentences
from optadvisor.report.unmeasured import is_meaningless
from optadvisor.targets.profile import HELD_OUT_KINDS
from optadvisor.verdict.result import Candidate, Edge, Findings, Tie
from optadvisor.wording import listed, percent, rate, sentence, size

EDGES: dict[Edge, str] = {
    "highest": "{name} did best at the highest rate that was tried, so a higher one may be better still.",
    "lowest": "{name} did best at the lowest rate that was tried, so a lower one may be better still.",
    "only": "{name} was tried at only one rate, so its best rate is estimated from other models.",
}
OUTCOMES = {"skipped": "Not tried", "diverged": "Diverged", "failed": "Failed"}


def leader(findings: Findings) -> Candidate | None:
    """The candidate that the result is about: the one recommended, or else the baseline's challenger."""
    name = (findings.challenger or findings).recommendation.optimizer
    return next((one for one in findings.candidates if one.optimizer == name and one.status == "ok"), None)


def reasons(findings: Findings) -> Iterator[str]:
    recommended, first = findings.recommendation, leader(findings)
    if first and not is_meaningless(findings):
        yield from _choice(first, findings)
        yield from _rates(first, findings)
        if (pairs := findings.confirmation) and findings.forecast and not pairs.verified:
            yield fresh_seeds(pairs, findings)
        yield from _guide(first, findings)
    elif findings.request.answers != Answers():
        yield from (why.cited for why in findings.guide.reasons if why.optimizer == recommended.optimizer)
    if findings.baseline.status == "diverged":
        yield sentence(f"{baseline_name(findings)} diverged in its probes")
    if findings.overfits:
        yield "Your run looks set to overfit, and the forecast allows for that."
    if findings.settled:
        yield "The race ended with budget to spare, because more probes would not have changed the answer."
    if details := fine_print(recommended, findings.profile):
        yield details
    if recommended.loop_requirements.keys() - {"batch_size"} and findings.request.source.kind == "model_file":
        yield f"Your loop must do as the probes did. {' '.join(loop_sentences(recommended))}"


def _choice(first: Candidate, findings: Findings) -> Iterator[str]:
    if (tie := findings.tie) and len(tie.among) > 1:
        yield from _tie(tie, findings)
        return
    probed = [one for one in findings.candidates if one.status != "skipped"]
    if len(probed) > 1 and first is probed[0] and first.forecast:
        yield sentence(f"{first.name} has the best forecast of the {len(probed)} optimizers that were tried")


def _tie(tie: Tie, findings: Findings) -> Iterator[str]:
    names = [findings.profile.candidate(name).name for name in tie.among]
    close = sentence(f"{listed(names)} are too close for the forecast to tell apart")
    if tie.decided_by is None:
        yield f"{close} {sentence(f'{names[0]} is just ahead')}"
        return
    why = "it is the one that you have" if tie.decided_by == "own-optimizer" else MERITS[tie.decided_by]
    ahead = findings.profile.candidate(tie.best_forecast).name
    yield f"{close} {sentence(f'{ahead} is just ahead, but {names[0]} comes first because {why}')}"
    known = next((one.prior for one in findings.candidates if one.optimizer == tie.among[0]), None)
    if tie.used_rosenbrock and known:
        yield f"A test problem, not your model, tipped that choice. {known}"


def _rates(first: Candidate, findings: Findings) -> Iterator[str]:
    if first.safe_rates and first.safe_rates[0] < first.safe_rates[1]:
        low, high = map(rate, first.safe_rates)
        yield f"With {first.name}, rates from {low} to {high} should do about as well."
    probed, settings = first.probed, first.settings
    if probed and probed.data_fraction < 1:
        yield (
            f"To see overfitting, {first.name} was probed for {percent(probed.steps / findings.steps)} of the steps "
            f"on {percent(probed.data_fraction)} of the data, which repeats each example as often as your run will."
        )
    if probed and settings and probed.steps < findings.steps and rate(probed.lr) != rate(settings.lr):
        yield (
            f"The best rate shifts with the length of a run: {first.name} did best at lr "
            f"{rate(probed.lr)} in {probed.steps:,} steps, and {rate(settings.lr)} is the estimate for your "
            f"{findings.steps:,}."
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
    if first and first.edge and not is_meaningless(findings):
        yield sentence(EDGES[first.edge].format(name=first.name))
    repeats = findings.steps > (profile.steps_per_epoch or 0)
    if profile.held_out == "upcoming":
        if not profile.script:  # which says so among what could not be seen
            yield "Overfitting was not measured: no data could be held out. Define val_dataloader to measure it."
    elif 0 < longest < findings.steps and repeats and findings.overfits is None:
        yield "Overfitting was not measured: no probe repeated the data as often as your run will."
    yield from _left_out(findings)


def _left_out(findings: Findings) -> Iterator[str]:
    by_cause: dict[tuple[str, str], list[str]] = {}
    for one in findings.candidates:
        if one.left == "memory" and findings.memory_limit:
            needs = f" ({size(one.peak_bytes)})" if one.peak_bytes else ""
            by_cause.setdefault((f"Too large for {size(findings.memory_limit)}", ""), []).append(
                one.name + needs
            )
        elif one.status != "ok" and (findings.longest_probe or one.left != "budget"):
            note = str(one.note).removesuffix(".")
            by_cause.setdefault((OUTCOMES[one.status], f" ({note})"), []).append(one.name)
    for outcome in dict.fromkeys(outcome for outcome, _ in by_cause):
        causes = [listed(names) + note for (kind, note), names in by_cause.items() if kind == outcome]
        yield f"{outcome}: {'; '.join(causes)}."


def story(entry: Candidate) -> str:
    """How its training went, and why it left the race."""
    return " ".join(filter(None, [entry.behavior_evidence, entry.note and sentence(entry.note)]))
