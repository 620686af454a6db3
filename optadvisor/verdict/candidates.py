"""Each optimizer's evidence, as the result reports it."""

import math
from collections.abc import Sequence
from statistics import median

from optadvisor.catalog.cards import card
from optadvisor.catalog.priors import prior
from optadvisor.evidence.curves import averaged_down
from optadvisor.forecast.carry import to_real
from optadvisor.forecast.costs import step_cost
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import Observation
from optadvisor.trials.values import Settings, Trial
from optadvisor.verdict.result import Candidate, Probed
from optadvisor.verdict.standings import Standing

MOST_PATH_POINTS = 400


def shown_score(score: float, profile: Profile) -> float | None:
    """The score as the user defined it, not turned so that lower is better."""
    return (-score if profile.maximize else score) if math.isfinite(score) else None


def probed(trial: Trial) -> Probed:
    settings = trial.settings
    return Probed(
        lr=settings.lr,
        weight_decay=settings.weight_decay,
        steps=trial.steps,
        data_fraction=trial.data_fraction,
    )


def real_settings(seen: Observation, profile: Profile) -> Settings:
    assert profile.steps
    return to_real(seen.settings, seen.fidelity, profile.steps)


def skipped(optimizer: str, reason: str, profile: Profile) -> Candidate:
    return Candidate(
        optimizer=optimizer, name=profile.candidate(optimizer).name, status="skipped", note=reason
    )


def measured(
    standing: Standing, profile: Profile, settings: Settings | None = None, **facts: object
) -> Candidate:
    """`settings` are those for the real run, where they are not simply the best probe's."""
    best, name = standing.best, standing.optimizer
    outcome, known = best.outcome, prior(name)
    common = {
        "optimizer": name,
        "name": profile.candidate(name).name,
        "status": outcome.status,
        "probe_steps": best.trial.steps,
        "probed": probed(best.trial),
        "step_cost": round(step_cost(name, profile), 2),
        "state_size": _state_size(name, profile),
        "prior": known.summary if known else None,
        "curve": averaged_down(outcome.losses),
    }
    if outcome.status != "ok":
        note = outcome.reason or "it diverged at every rate that was tried"
        return Candidate.model_validate(
            common | {"note": note, "behavior": "diverged" if outcome.status == "diverged" else None}
        )
    settings = settings or real_settings(best, profile)
    factors = standing.safe_factors
    path = outcome.path[:: len(outcome.path) // MOST_PATH_POINTS + 1] + outcome.path[-1:]
    evidence = {
        "settings": settings,
        "score": shown_score(best.score, profile),
        "auc": standing.auc,
        "behavior": standing.finding.behavior,
        "behavior_evidence": standing.finding.evidence,
        "robustness": None if standing.robustness is None else round(standing.robustness, 2),
        "safe_rates": (
            factors and not settings.is_baseline and [float(f"{settings.lr * f:.2g}") for f in factors]
        )
        or None,
        "ms_per_step": _milliseconds(standing.everything, name),
        "rates": [(lr, shown_score(score, profile)) for lr, score in standing.rates if score < math.inf],
        "path": path,
    }
    return Candidate.model_validate(common | evidence | facts)


def _state_size(optimizer: str, profile: Profile) -> float:
    known = profile.candidate(optimizer)
    if not known.probe.hidden_group:
        return known.state_size
    hidden = sum(group.size for group in profile.groups if group.role == "hidden") / profile.parameters
    return round(hidden * known.state_size + (1 - hidden) * card("adamw").state_size, 1)


def _milliseconds(observations: Sequence[Observation], optimizer: str) -> float | None:
    outcomes = [seen.outcome for seen in observations if seen.optimizer == optimizer]
    times = [
        1000 * outcome.seconds / outcome.steps for outcome in outcomes if outcome.seconds and outcome.steps
    ]
    return float(f"{median(times):.3g}") if times else None
