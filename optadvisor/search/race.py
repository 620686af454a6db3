"""The race: ask for a round, run it, and ask again, until the budget is spent or the answer is settled."""

from collections.abc import Sequence

from optadvisor.errors import InputError
from optadvisor.forecast.lineup import baseline_settings, line_up
from optadvisor.request import Request
from optadvisor.search.ask import Search, fresh_seeds
from optadvisor.search.conclusion import decisions_of
from optadvisor.search.journal import Round
from optadvisor.search.prober import Prober
from optadvisor.search.stages import STAGES, Allowance
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import Observation
from optadvisor.trials.values import Settings, Trial
from optadvisor.verdict.decisions import Decisions
from optadvisor.verdict.validity import refuse_meaningless, standing_doubt


def run_lap(prober: Prober, request: Request, profile: Profile, only_confirm: bool) -> None:
    prober.finish_round()
    lap = prober.lap
    if lap.verify or only_confirm:
        if pairs := _pairs(prober, request, profile):
            prober.run(pairs)
        return
    lineup = line_up(request, profile)
    if not lineup.racing:
        name, reason = next(iter(lineup.skipped.items()))
        raise InputError(f"None of the optimizers can race here. For {name}, {reason}.")
    while not standing_doubt(profile):
        _refuse_if_all_failed(prober.observations)
        refuse_meaningless(prober.observations, profile)
        # A larger budget gives those that were dropped another chance.
        last = prober.lap.rounds[-1] if prober.lap.rounds else None
        earlier = Decisions(dropped=last.dropped, settled=last.settled) if last else Decisions()
        search = Search(prober.observations, request, profile, earlier)
        planned = search.next_round(prober.purse, prober.lap.rounds)
        prober.decide(search.decisions)
        if planned is None:
            return
        prober.run(planned.model_copy(update=search.decisions.model_dump(include={"dropped", "settled"})))


def _refuse_if_all_failed(observations: Sequence[Observation]) -> None:
    trained = [seen.outcome for seen in observations if seen.trial.steps]
    if trained and all(outcome.status == "failed" for outcome in trained):
        raise InputError(f"Every probe failed. {trained[0].reason}")


def _pairs(prober: Prober, request: Request, profile: Profile) -> Round | None:
    """Beyond the budget: at full length to verify, or else as long as the longest probe."""
    lap, seen = prober.lap, prober.observations
    seeds = lap.seeds - len({trial.seed for done in lap.rounds for trial in done.trials})
    if seeds <= 0:
        return None
    if lap.verify:
        return _verifying(lap.verify, lap.verify_steps, fresh_seeds(seen, request, seeds), profile)
    longest = max((run.trial.steps for run in seen), default=0)
    search = Search(seen, request, profile, decisions_of(prober.laps))
    return search.confirming(Allowance(len(STAGES) - 1, 2 * seeds, longest, 1), prober.purse)


def _verifying(settings: Settings, steps: int | None, seeds: Sequence[int], profile: Profile) -> Round:
    assert profile.steps
    baseline = baseline_settings(profile)
    sides = [(settings, steps or profile.steps)] * (settings != baseline) + [(baseline, profile.steps)]
    trials = [Trial(settings=side, steps=length, seed=seed) for seed in seeds for side, length in sides]
    return Round(
        title="Training at full length", stage=len(STAGES), trials=trials, purposes=["verify"] * len(trials)
    )
