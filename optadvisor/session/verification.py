"""What `verify` would train, and what that costs. Nothing here starts a worker."""

from optadvisor.errors import InputError
from optadvisor.forecast.lineup import baseline_settings
from optadvisor.report.advice import Advice
from optadvisor.report.commands import VERIFYING_SEEDS
from optadvisor.report.options import offer_of
from optadvisor.session.events import Verifying
from optadvisor.store.run import StoredRun
from optadvisor.trials.values import Settings
from optadvisor.verdict.recommendation import option_of, recommendation_of
from optadvisor.verdict.result import Option

MOST_SEEDS = 100


def plan_verification(run: StoredRun, option: str = "best", seeds: int | None = None) -> Verifying:
    """With no `seeds`, an interrupted verification keeps its own number."""
    if seeds is not None and (type(seeds) is not int or not 1 <= seeds <= MOST_SEEDS):
        raise InputError(f"The number of seeds must be a whole number from 1 to {MOST_SEEDS}, not {seeds!r}.")
    advice = run.finished_advice()
    tried = _to_try(advice, option)
    steps, done = offer_of(tried, advice).steps, []
    if is_under_way(run, tried.recommendation, steps, seeds):
        seeds = seeds or run.laps[-1].seeds
        done = [
            seen for record in run.records() if record.lap == len(run.laps) - 1 for seen in record.outcomes
        ]
    seeds = seeds or VERIFYING_SEEDS
    runs = max(2 * seeds - len(done), 0)
    baseline = advice.baseline_seconds or advice.steps * advice.profile.timing.step_seconds
    each = ((tried.seconds or baseline) + baseline) / 2
    return Verifying(tried.recommendation, seeds, steps, advice.steps, runs, len(done), runs * each)


def is_under_way(run: StoredRun, settings: Settings, steps: int, seeds: int | None) -> bool:
    """Asking for fewer seeds gives up the pairs that were planned, and so begins anew."""
    lap = run.laps[-1]
    is_same = (lap.verify, lap.verify_steps or steps) == (settings_of(settings), steps)
    return is_same and not lap.finished and (seeds or lap.seeds) >= lap.seeds


def settings_of(recommendation: Settings) -> Settings:
    return Settings(**{name: getattr(recommendation, name) for name in Settings.model_fields})


def _to_try(advice: Advice, wanted: str) -> Option:
    """Where the advice is the baseline itself, the doubt to settle is whether its nearest rival beats it."""
    options = [option_of(advice, wanted)]
    if wanted == "best":
        options += [advice.challenger] if advice.challenger else []
        options += [
            Option(id="best", recommendation=recommendation_of(entry.settings, entry.probed, advice.profile))
            for entry in advice.candidates
            if entry.status == "ok" and entry.settings
        ]
    for option in options:
        if not option.is_baseline and settings_of(option.recommendation) != baseline_settings(advice.profile):
            return option
    if wanted != "best":
        raise InputError(
            f"In run {advice.run}, {wanted} is the baseline itself, so there is nothing to compare."
        )
    raise InputError(
        f"Run {advice.run} measured nothing to compare with the baseline. Extend it with a larger budget: "
        f"`optadvisor recommend --resume {advice.run} --budget 3x`."
    )
