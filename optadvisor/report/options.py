"""The things that the user could do, each with its name, its forecast and its sentence."""

from dataclasses import dataclass

from optadvisor.report.answer import Answer
from optadvisor.report.scores import digits, ranged
from optadvisor.report.settings import baseline_name, changes, describe
from optadvisor.verdict.result import Findings, Interval, Option, OptionId, Recommendation
from optadvisor.wording import chance, percent, sentence

TITLES: dict[OptionId, str] = {"best": "Best", "smallest-change": "Smallest change", "fastest": "Fastest"}
RUNNER_UP = "Best rival"
SAME_COST = 0.05  # timings of the same work differ by as much


@dataclass(frozen=True)
class Offer:
    """An option that changes something, as it is shown."""

    option: Option
    title: str
    steps: int  # of the run that it stands for
    interval: Interval | None
    chance_better: float | None
    is_timed: bool = False  # that run is as long as fits in the baseline's time

    @property
    def is_runner_up(self) -> bool:
        """It is none of the three options, so it goes by its optimizer's id."""
        return self.title == RUNNER_UP

    @property
    def is_recommended(self) -> bool:
        return self.title == TITLES["best"]


def offer_of(option: Option, findings: Findings) -> Offer:
    forecast, title = option.forecast, TITLES[option.id]
    if forecast is None:
        return Offer(option, title, findings.steps, None, None)
    steps = forecast.equal_time_steps or findings.steps
    if option.id == "fastest" and steps != findings.steps:
        return Offer(
            option, title, steps, forecast.at_equal_time, forecast.chance_better_at_equal_time, is_timed=True
        )
    return Offer(option, title, findings.steps, forecast, forecast.chance_better)


def _is_barely_shorter(offer: Offer, findings: Findings) -> bool:
    """The recommendation again, less so few steps that no timing could tell."""
    is_same = offer.is_timed and offer.option.recommendation == findings.recommendation
    return is_same and offer.steps > (1 - SAME_COST) * findings.steps


def offers(findings: Findings) -> list[Offer]:
    """The options that differ from the baseline and from each other, after the baseline's challenger."""
    if findings.forecast is None:
        return []
    shown = [offer_of(one, findings) for one in findings.options if not (one.same_as or one.is_baseline)]
    shown = [one for one in shown if not _is_barely_shorter(one, findings)]
    rival = findings.challenger
    if rival is None or rival.forecast is None:
        return shown
    same = [one for one in shown if one.option.recommendation == rival.recommendation and not one.is_timed]
    first = (
        same[0]
        if same
        else Offer(rival, RUNNER_UP, findings.steps, rival.forecast, rival.forecast.chance_better)
    )
    return [first, *(one for one in shown if one is not first)]


def action(option: Option, findings: Findings) -> str:
    """What to do, as a clause."""
    settings = option.recommendation
    if changed := changes(settings, findings.baseline.settings):
        return f"keep {settings.name}, but {changed}"
    return describe(settings, findings.profile)


def step_time(option: Option, findings: Findings) -> str | None:
    """Such as "each step takes 1.3 times as long". None where the optimizer is the baseline's own."""
    cost = option.step_cost
    if cost is None or option.recommendation.optimizer == findings.baseline.optimizer:
        return None
    takes = "takes" if option.is_cost_measured else "should take"
    if abs(cost - 1) < SAME_COST:
        return f"each step {takes} about as long"
    return f"each step {takes} {f'{cost:.1f} times' if cost > 1 else percent(cost)} as long"


def offer_sentence(offer: Offer, findings: Findings) -> str:
    option = offer.option
    meaning = " (the best at equal time)" * (offer.title == TITLES["fastest"])
    said = [f"{offer.title}{meaning}: {action(option, findings)}"]
    if offer.is_timed:
        said[0] += (
            f", for {offer.steps:,} steps, which should take about as long as {baseline_name(findings)}'s run"
        )
    if offer.interval:
        said.append(f"forecast {ranged(offer.interval, digits(findings))}")
        if offer.chance_better is not None:
            doubt = (
                ""
                if option.is_proven or offer.chance_better <= 0.5
                else ", but a gain that matters is not proven"
            )
            said.append(f"chance that it is better: {chance(offer.chance_better)}{doubt}")
    if not offer.is_timed and (cost := step_time(option, findings)):
        said.append(cost)
    return " ".join(map(sentence, said))


def alternatives(findings: Findings) -> tuple[str, ...]:
    return tuple(offer_sentence(offer, findings) for offer in offers(findings) if not offer.is_recommended)


def standing(advice: Answer, recommendation: Recommendation) -> str:
    """How far exported settings can be trusted. `advice.steps` is the length that they are exported for."""
    whole = advice.model_copy(update={"steps": advice.profile.steps})
    if (recommendation, advice.steps) == (advice.recommendation, whole.steps):
        return f"Verdict: {advice.verdict}. {advice.confidence}"
    for offer in offers(whole):
        if (offer.option.recommendation, offer.steps) == (recommendation, advice.steps):
            return offer_sentence(offer, whole)
    return f"For {advice.steps:,} steps. Chosen by name, and not confirmed against the baseline."
