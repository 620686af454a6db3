"""Stored probes and decisions become findings. A pure function, so any priority can be applied without new probes."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from optadvisor.forecast.costs import memory_limit
from optadvisor.guide.tree import consult
from optadvisor.request import Request
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import CohortRecord, Observation
from optadvisor.verdict.candidates import Entries, shown_score
from optadvisor.verdict.choice import GAIN_NEEDED
from optadvisor.verdict.clock import Clock
from optadvisor.verdict.decisions import Decisions
from optadvisor.verdict.judgement import Judgement
from optadvisor.verdict.options import EIGHTY_PERCENT, Options
from optadvisor.verdict.result import Confirmation, Cost, Findings


def findings_of(
    run: str,
    request: Request,
    profile: Profile,
    records: Sequence[CohortRecord],
    decisions: Decisions,
    seconds: float,
) -> Findings:
    assert profile.steps
    observations = [seen for record in records for seen in record.observations]
    judged, clock = Judgement(observations, request, profile), Clock(records, profile)
    options, entries = Options(judged, clock), Entries(judged, decisions, clock)
    best, baseline, leader = options.offered[0], entries.baseline(), judged.leader
    challenger = (
        options.option("best", judged.points[leader])
        if leader and best.is_baseline and judged.has_forecast
        else None
    )
    confirmation = _confirmation(judged)
    is_likely = leader and judged.has_forecast and judged.contests[leader].chance(GAIN_NEEDED) > 0.5
    steps, limit = sum(seen.outcome.steps for seen in observations), memory_limit(request, profile)
    # A tie is found before the pairs at full length, which may then tell the leader from the rest.
    tied = [judged.contests[name].ours for name in (judged.choice.tie.among if judged.choice.tie else ())]
    lows, _, highs = np.quantile(tied, EIGHTY_PERCENT, axis=1) if tied else np.zeros((3, 1))
    tie = judged.choice.tie if lows.max() <= highs.min() else None
    return Findings(
        run=run,
        verdict=judged.verdict,
        recommendation=best.recommendation,
        steps=profile.steps,
        score_name=profile.score_name,
        unconfirmed=leader if is_likely and judged.verdict != "switch" and not confirmation else None,
        candidates=entries.field(baseline),
        heats=entries.heats(),
        baseline=baseline,
        confirmation=confirmation,
        cost=Cost(
            steps=steps,
            runs=round(steps / profile.steps, 3),
            seconds=round(seconds, 1),
            trials=sum(seen.trial.steps > 0 for seen in observations),
        ),
        guide=consult(request.answers),
        request=request,
        profile=profile,
        forecast=best.forecast,
        options=options.offered,
        challenger=challenger,
        tie=tie if tie and judged.has_forecast and tie.among[0] == leader else None,
        chance_needed=judged.chance_needed,
        gain_needed=GAIN_NEEDED,
        merit=judged.merit,
        overfits=decisions.overfits,
        unmeasured=judged.unmeasured,
        doubt=judged.doubt,
        settled=decisions.settled,
        longest_probe=max((seen.trial.steps for seen in observations), default=0),
        baseline_seconds=clock.run_seconds(baseline.optimizer),
        memory_limit=int(limit) if limit < math.inf else None,
    )


def _confirmation(judged: Judgement) -> Confirmation | None:
    """Of the settings that were verified last, or else the leader's."""
    last = judged.verified[-1].trial if judged.verified else None
    pairs = (
        judged.pairs_of(last.settings, last.steps) if last else judged.leader and judged.pairs(judged.leader)
    )
    if not pairs:
        return None
    first, is_finite = pairs.ours[0], math.isfinite(pairs.gain.mean)
    is_timed = first.trial.steps != pairs.theirs[0].trial.steps
    return Confirmation(
        optimizer=first.optimizer,
        steps=first.trial.steps,
        data_fraction=first.trial.data_fraction,
        scores=[shown_score(run.score, judged.profile) for run in pairs.ours],
        baseline_scores=[shown_score(run.score, judged.profile) for run in pairs.theirs],
        wins=pairs.gain.wins,
        gain=pairs.gain.mean if is_finite else None,
        noise=pairs.gain.noise if is_finite else None,
        passed=pairs.is_ahead if is_timed else judged.is_proven(first.optimizer) or judged.merit is not None,
        verified=first.purpose == "verify",
        settings=first.settings,
        baseline_settings=pairs.theirs[0].settings,
        other_scores=_mean_scores(pairs.ours),
        baseline_other_scores=_mean_scores(pairs.theirs),
    )


def _mean_scores(runs: Sequence[Observation]) -> dict[str, float]:
    scores = [run.outcome.other_scores for run in runs]
    return {
        name: fmean(some[name] for some in scores)
        for name in scores[0]
        if all(name in some for some in scores)
    }
