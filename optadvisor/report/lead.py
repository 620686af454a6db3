"""The first lines: what to do, the forecast for the user's run, and what it saves or costs."""

from collections.abc import Iterator

from optadvisor.guide.content import Criterion
from optadvisor.report.options import step_time
from optadvisor.report.scores import digits, ranged
from optadvisor.report.seeds import fresh_seeds
from optadvisor.report.settings import baseline_name, changes, describe
from optadvisor.report.unmeasured import cause, is_meaningless
from optadvisor.verdict.recommendation import option_of
from optadvisor.verdict.result import Findings, Forecast, Option
from optadvisor.wording import chance, duration, percent, rate, sentence

WORTH_SAYING = 0.9  # a share of the steps; a smaller saving is within the forecast's error
MERITS: dict[Criterion, str] = {
    "auc": "its training loss falls sooner than with {}",
    "behavior": "its training loss is steadier than with {}",
    "robustness": "it does well over a wider range of rates than {}",
    "cost": "its steps should cost less than with {}",
}


def headline(findings: Findings) -> str:
    best, has_own = option_of(findings, "best"), findings.profile.current is not None
    settings = describe(best.recommendation, findings.profile)
    if findings.verdict == "keep":
        return f"Keep {settings}." if has_own else f"Keep the default: {settings}."
    if findings.verdict == "unmeasured":
        if has_own:
            return f"Nothing is proven yet, so stay with {settings}."
        return f"Best guess, not {'measured' if is_meaningless(findings) else 'proven'}: {settings}."
    if has_own and (changed := changes(best.recommendation, findings.baseline.settings)):
        return sentence(changed.replace("its", f"{findings.baseline.name}'s", 1))
    return f"{'Switch to' if has_own else 'Use'} {settings}."


def confidence(findings: Findings) -> str:
    best, forecast = option_of(findings, "best"), findings.forecast
    said: list[str | None] = []
    if forecast and best.is_baseline:
        said += [f"{_opening(findings)}: {ranged(forecast, digits(findings))}.", _why_it_stands(findings)]
    elif forecast:
        said += [*_comparison(forecast, findings), *_savings(best, forecast, findings)]
    if findings.confirmation and findings.confirmation.verified:
        said.append(fresh_seeds(findings.confirmation, findings))
    return " ".join(filter(None, [*said, cause(findings)]))


def _opening(findings: Findings) -> str:
    direction = " (higher is better)" * findings.profile.maximize
    return f"Forecast {findings.score_name}{direction} after your {findings.steps:,} steps"


def _why_it_stands(findings: Findings) -> str | None:
    if findings.verdict != "keep" or findings.chance_needed is None or findings.gain_needed is None:
        return None
    return (
        f"Nothing that was tried is sure enough to beat it: a switch needs a chance of "
        f"{chance(findings.chance_needed)} or more of gaining at least {percent(findings.gain_needed)}."
    )


def _comparison(forecast: Forecast, findings: Findings) -> Iterator[str]:
    shown, theirs = digits(findings), findings.baseline.settings
    against = "now"
    if findings.profile.current is None and theirs:
        against = f"with the default, {findings.baseline.name} at {rate(theirs.lr)}"
    yield f"{_opening(findings)}: {ranged(forecast, shown)}, against {ranged(forecast.baseline, shown)} {against}."
    yield f"Chance that it is better: {chance(forecast.chance_better)}."
    if findings.merit:
        merit = MERITS[findings.merit].format(baseline_name(findings))
        yield f"It is about as good, and you asked for {findings.request.priority}: {merit}."
    odds, steps = forecast.chance_better_at_equal_time, forecast.equal_time_steps or findings.steps
    if forecast.at_equal_time and odds is not None and odds < 0.5 and steps < findings.steps:
        yield (
            f"At equal time it would lose: in the time that {baseline_name(findings)} takes it should make about "
            f"{steps:,} steps, for a forecast of {ranged(forecast.at_equal_time, shown)}."
        )


def _savings(best: Option, forecast: Forecast, findings: Findings) -> Iterator[str]:
    share, theirs = forecast.share_of_steps, findings.baseline_seconds
    if findings.verdict == "switch" and share is not None and share <= WORTH_SAYING:
        result = "your present result" if findings.profile.current else "the default's result"
        said = f"It should reach {result} in a run of about {percent(share)} of the steps"
        if best.seconds and theirs and duration(share * best.seconds) != duration(theirs):
            but = "" if share * best.seconds < theirs else "but in "
            said += f", {but or 'or '}{duration(share * best.seconds)} in place of {duration(theirs)}"
        yield f"{said}."
    if cost := step_time(best, findings):
        if best.seconds and theirs and duration(best.seconds) != duration(theirs) and "about as" not in cost:
            cost += f", so the whole run takes about {duration(best.seconds)} in place of {duration(theirs)}"
        yield sentence(cost)
