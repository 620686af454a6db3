"""Stored probes become findings. A pure function, so any priority can be applied without new probes."""

import math

from optadvisor.catalog.cards import YOUR_SETUP
from optadvisor.forecast.carry import can_restrain, is_restrained
from optadvisor.forecast.lineup import baseline_settings, line_up, unmeasured_settings
from optadvisor.guide.tree import consult
from optadvisor.verdict import candidates
from optadvisor.verdict.assessment import Assessment
from optadvisor.verdict.recommendation import recommendation_of
from optadvisor.verdict.result import Candidate, Confirmation, Cost, Findings, Recommendation
from optadvisor.verdict.standings import Standing, behavior_of

NOT_RACED = "the budget did not reach it"


def findings_of(run: str, found: Assessment, seconds: float) -> Findings:
    observations, request, profile = found.observations, found.request, found.profile
    baseline = _baseline(found)
    field = _field(found, baseline)
    recommendation = _recommendation(found)
    steps, leader = sum(seen.outcome.steps for seen in observations), found.ranking.leader
    return Findings(
        run=run,
        verdict=found.verdict,
        recommendation=recommendation,
        steps=found.real_steps,
        score_name=profile.score_name,
        unconfirmed=leader.optimizer if leader and found.verdict == "keep" and not found.duel else None,
        candidates=field,
        baseline=baseline,
        confirmation=_confirmation(found),
        cost=Cost(
            steps=steps,
            runs=round(steps / found.real_steps, 3),
            seconds=round(seconds, 1),
            trials=sum(seen.trial.steps > 0 for seen in observations),
        ),
        guide=consult(request.answers),
        request=request,
        profile=profile,
    )


def _recommendation(found: Assessment) -> Recommendation:
    profile = found.profile
    if found.verdict == "switch" and found.duel:
        confirmed = found.duel.ours[0]
        return recommendation_of(
            candidates.real_settings(confirmed, profile), candidates.probed(confirmed.trial), profile
        )
    settings = (
        baseline_settings(profile) if found.verdict == "keep" else unmeasured_settings(found.request, profile)
    )
    return recommendation_of(settings, None, profile)


def _baseline(found: Assessment) -> Candidate:
    settings = baseline_settings(found.profile)
    if found.baseline is None:
        return candidates.skipped(settings.optimizer, NOT_RACED, found.profile)
    return candidates.measured(found.baseline, found.profile, settings, safe_rates=None)


def _field(found: Assessment, baseline: Candidate) -> tuple[Candidate, ...]:
    profile, finalists = found.profile, found.ranking.finalists
    field = [candidates.measured(standing, profile, finalist=True) for standing in finalists]
    if found.duel:
        runs = found.duel.ours
        facts = {"finalist": True, "probed": candidates.probed(runs[0].trial)}
        if len(runs) > 1 and all(
            run.outcome.status == "ok" for run in runs
        ):  # some classes need several seeds
            finding = behavior_of(runs, found.observations, profile.noiseless)
            facts |= {"behavior": finding.behavior, "behavior_evidence": finding.evidence}
        field[0] = candidates.measured(
            finalists[0], profile, candidates.real_settings(runs[0], profile), **facts
        )
    others = [
        standing
        for name, standing in found.standings.items()
        if name != YOUR_SETUP.id and name not in [finalist.optimizer for finalist in finalists]
    ]
    for standing in sorted(
        others, key=lambda s: (s.best.score == math.inf, -s.best.trial.steps, s.best.score)
    ):
        field.append(candidates.measured(standing, profile, note=_why_out(standing, found)))
    if profile.current:
        field.append(baseline)
    lineup = line_up(found.request, profile)
    unraced = {name: NOT_RACED for name in lineup.first if name not in found.standings} | lineup.skipped
    return (*field, *(candidates.skipped(name, reason, profile) for name, reason in unraced.items()))


def _why_out(standing: Standing, found: Assessment) -> str:
    leader, steps = found.ranking.leader, standing.best.trial.steps
    only_bracketed = all(seen.trial.steps >= steps for seen in found.observations if seen.trial.steps)
    overfits = leader and is_restrained(
        candidates.real_settings(leader.best, found.profile), found.real_steps
    )
    if overfits and only_bracketed and not can_restrain(standing.optimizer):
        return "the run looks set to overfit, and its kind of decay cannot be set against that"
    return f"it trailed after probes of {steps:,} steps"


def _confirmation(found: Assessment) -> Confirmation | None:
    duel = found.duel
    if duel is None:
        return None
    is_finite = math.isfinite(duel.gain.mean)
    return Confirmation(
        optimizer=duel.ours[0].optimizer,
        steps=duel.ours[0].trial.steps,
        data_fraction=duel.ours[0].trial.data_fraction,
        scores=[candidates.shown_score(run.score, found.profile) for run in duel.ours],
        baseline_scores=[candidates.shown_score(run.score, found.profile) for run in duel.theirs],
        wins=duel.gain.wins,
        gain=duel.gain.mean if is_finite else None,
        noise=duel.gain.noise if is_finite else None,
        passed=found.verdict == "switch",
    )
