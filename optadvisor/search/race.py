"""The race: bracket each optimizer's rate, compare them at their best, and confirm the leader.

Every stage asks what is already known and what is still affordable, so the same code also extends a run.
"""

import math
from collections.abc import Sequence
from itertools import count, islice

from optadvisor.catalog.cards import YOUR_SETUP
from optadvisor.catalog.search import search_priors
from optadvisor.errors import InputError
from optadvisor.forecast.carry import can_restrain, rounded, to_probe
from optadvisor.forecast.lineup import DEFAULT_BASELINE, baseline_settings, line_up
from optadvisor.guide.tree import consult
from optadvisor.request import Request
from optadvisor.search.moves import Search
from optadvisor.search.overfitting import guess_regime, measure_regime, scale_model
from optadvisor.search.plan import FEWEST_COMPARED, Plan, confirmation_stand_ins, make_plan, stand_ins
from optadvisor.search.prober import Prober
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import Fidelity
from optadvisor.trials.values import Settings, Trial
from optadvisor.verdict.confirmation import find_duel
from optadvisor.verdict.ranking import rank
from optadvisor.verdict.standings import at, best_of, untrained_score

BRACKET_STEP, MAIN_STEP, FINAL_STEP = 3.5, 2.3, 1.8  # between neighbouring rates
MOST_WIDENINGS = 6
FEWEST_NEW_PROBES = 7
DECAY_STEP = 3
SEED_STRIDE = 1_009


def run_lap(prober: Prober, request: Request, profile: Profile, only_confirm: bool) -> None:
    assert profile.steps
    search = Search(prober, request, profile, profile.steps)
    if prober.lap.verify:
        _verify(search, prober.lap.verify, prober.lap.seeds)
        return
    if only_confirm:
        _confirm_again(search)
        return
    lineup, spent = line_up(request, profile), sum(seen.outcome.steps for seen in prober.observations)
    if not lineup.first:
        name, reason = next(iter(lineup.skipped.items()))
        raise InputError(f"None of the optimizers that you named can race here. For {name}, {reason}.")
    plan = make_plan(prober.purse, lineup, spent / profile.steps)
    if plan is None:
        return
    search.bracket_steps = plan.bracket
    search.reserve = [confirmation_stand_ins(plan.seeds, plan.main)]
    if (
        spent
        and rank(search.seen, request, profile).leader
        and not prober.purse.affords(stand_ins(FEWEST_NEW_PROBES, plan.main), *search.reserve)
    ):
        _confirm(search, plan.seeds)  # a few new probes would only replace good evidence with thin
        return
    search.reserve.append(stand_ins(FEWEST_COMPARED, plan.main))
    _bracket(search, plan)
    search.reserve.pop()
    if prober.purse.seconds < math.inf:  # now with measured times
        plan = make_plan(prober.purse, lineup, (spent + prober.steps_used) / profile.steps) or plan
    contenders, fidelity = _settle_regime(search, plan)
    seeds = _reserve_confirmation(search, plan, is_extension=spent > 0)
    _compare(search, plan, contenders, fidelity)
    if plan.final:
        final = (fidelity.data_fraction < 1 and scale_model(profile, plan.final)) or Fidelity(plan.final)
        _finals(search, plan, search.ordered(contenders, fidelity), final)
    _confirm(search, seeds)


def _bracket(search: Search, plan: Plan) -> None:
    """Very short probes rank by chance, so they only find each optimizer's rate."""
    if untrained_score(search.seen) is None:
        search.prober.run(
            "Bracketing each optimizer's rate", side=[search.trial(DEFAULT_BASELINE, Fidelity(0))]
        )
    if not plan.bracket:
        return
    racing = [YOUR_SETUP.id] * bool(search.profile.current and search.profile.current.lr) + list(
        plan.entrants
    )
    racing = [name for name in racing if not search.searched(name)]
    fidelity = Fidelity(plan.bracket)
    for widening in range(MOST_WIDENINGS + 1):
        wanted = _in_turns([search.next_rates(name, fidelity, BRACKET_STEP, True) for name in racing])
        if not search.run(
            "Bracketing each optimizer's rate", wanted, fidelity, share=0.15 if widening else 0.5
        ):
            break
    _check_something_ran(search)


def _check_something_ran(search: Search) -> None:
    trained = [seen.outcome for seen in search.seen if seen.trial.steps]
    if trained and all(outcome.status == "failed" for outcome in trained):
        raise InputError(f"Every probe failed. {trained[0].reason}")


def _settle_regime(search: Search, plan: Plan) -> tuple[list[str], Fidelity]:
    """Sets the decay, and returns who goes on and the fidelity at which they meet."""
    failed = {seen.optimizer for seen in search.seen} - {
        s.optimizer for s in search.seen if s.outcome.status != "failed"
    }
    contenders = [name for name in plan.entrants if name not in failed]
    restrainable = [name for name in contenders if can_restrain(name)]
    tester = next(
        (name for name in restrainable if name != "adamw"), next(iter(restrainable + contenders), None)
    )
    regime = (
        measure_regime(search, tester, plan.main, plan.overfitting_probes > 2)
        if plan.overfitting_probes and tester
        else guess_regime(search)
    )
    search.shrink = regime.shrink
    if not regime.shrink and not regime.needs_scale_models:
        return contenders, Fidelity(plan.main)
    # On all the data, a short probe flatters whatever has no decay to restrain it.
    called_for = search.request.optimizers or consult(search.request.answers).shortlist
    must_race = [name for name in contenders if name in restrainable or name in called_for]
    if regime.needs_scale_models or must_race != restrainable:
        return must_race or contenders, scale_model(search.profile, plan.main) or Fidelity(plan.main)
    return restrainable or contenders, Fidelity(plan.main)


def _reserve_confirmation(search: Search, plan: Plan, is_extension: bool) -> int:
    """Keeps back a better confirmation where there are finals, and returns its number of seeds."""
    if not plan.final:
        seeds, steps = plan.seeds, plan.main
    elif is_extension or plan.final == search.real_steps:
        seeds, steps = plan.seeds, plan.final
    elif search.shrink:  # only a full-length run shows for certain how much the baseline overfits
        seeds, steps = plan.seeds, search.real_steps
    else:  # a third seed keeps more workers busy
        seeds, steps = plan.seeds + 1, plan.final
    if not search.prober.purse.affords(
        confirmation_stand_ins(seeds, steps), stand_ins(FEWEST_COMPARED, plan.main)
    ):
        seeds, steps = plan.seeds, plan.main
    search.reserve = [confirmation_stand_ins(seeds, steps)]
    return seeds


def _compare(search: Search, plan: Plan, contenders: Sequence[str], fidelity: Fidelity) -> None:
    stage = "Comparing the optimizers"
    share = 0.25 if plan.final else 0.6
    if len(contenders) > 5 and plan.bracket:  # too many for all to be sure of a place
        contenders = [*contenders[:3], *search.ordered(contenders[3:], Fidelity(plan.bracket))] or contenders
    all_get_more_rates = plan.refines or (plan.final > 0 and len(contenders) <= 3)
    first = [
        search.next_rates(name, fidelity, MAIN_STEP, all_get_more_rates)
        for name in contenders
        if not at(search.seen, fidelity, name)
    ]
    wanted = _in_turns(first)
    if fidelity.data_fraction < 1:
        wanted[2:2] = [probe for name in contenders[:2] for probe in search.stopping_short(name, fidelity)]
    if search.profile.current:
        wanted[2:2] = search.baseline_probes(baseline_settings(search.profile), fidelity)
    search.run(stage, wanted, fidelity, share=share + 0.15)
    _check_something_ran(search)
    for keep in (3 if plan.final else 2, 2, *[1] * (MOST_WIDENINGS - 2)):
        ahead = search.ordered(contenders, fidelity)[:keep]
        wanted = [
            settings for name in ahead for settings in search.next_rates(name, fidelity, MAIN_STEP, True)
        ]
        search.run(stage, wanted, fidelity, share=0.2 if plan.final else 1)
    if plan.refines and not plan.final:
        _refine(search, contenders, fidelity)


def _finals(search: Search, plan: Plan, ahead: Sequence[str], fidelity: Fidelity) -> None:
    stage = "Racing the finalists for longer"
    if not ahead or not search.prober.purse.affords(stand_ins(3, fidelity.steps), *search.reserve):
        return
    lines = [search.next_rates(name, fidelity, FINAL_STEP, True) for name in ahead[:3]]
    wanted = [*_in_turns(lines[:2]), *(line[0] for line in lines[2:] if line)]
    wanted += [
        rounded(s, decay_factor=f)
        for s in wanted[:1]
        if can_restrain(s.optimizer)
        for f in _decay_moves(search)
    ]
    search.run(stage, wanted, fidelity)
    if plan.refines or search.prober.purse.steps == math.inf:  # a time often buys more than was planned
        _refine(search, ahead, fidelity)
    for _ in range(MOST_WIDENINGS):
        best = search.ordered(ahead, fidelity)[:1]
        search.run(
            stage, [s for name in best for s in search.next_rates(name, fidelity, FINAL_STEP, True)], fidelity
        )


def _decay_moves(search: Search) -> tuple[float, ...]:
    return (1 / DECAY_STEP, DECAY_STEP) if search.shrink else (DECAY_STEP**2,)


def _refine(search: Search, contenders: Sequence[str], fidelity: Fidelity) -> None:
    from optadvisor.search.refinement import refine  # Optuna takes a while to import

    if finalists := [
        name
        for name in search.ordered(contenders, fidelity)[:2]
        if best_of(at(search.seen, fidelity, name)).score < math.inf
    ]:
        refine(search, finalists, fidelity)


def _in_turns(lines: Sequence[Sequence[Settings]]) -> list[Settings]:
    """Everyone's first probe comes before anyone's second."""
    return [settings for line in lines for settings in line[:1]] + [
        settings for line in lines for settings in line[1:]
    ]


def _confirm(search: Search, seeds: int, steps: int | None = None) -> None:
    """In pairs on fresh seeds, and as long as what is left allows."""
    leader = rank(search.seen, search.request, search.profile).leader
    if leader is None:
        return
    ours = search.best_guess(leader.optimizer, leader.best.fidelity)
    used = {seen.trial.seed for seen in search.seen}
    fresh = (
        seed for step in count(1) if (seed := (search.request.seed + SEED_STRIDE * step) % 2**31) not in used
    )
    chosen = list(islice(fresh, seeds))

    def pairs(length: int, seeds: Sequence[int]) -> tuple[list[Trial], list[Trial]]:
        is_scaled = leader.best.trial.data_fraction < 1
        fidelity = (is_scaled and scale_model(search.profile, length)) or Fidelity(length)
        sides = (
            to_probe(ours, fidelity, search.real_steps),
            search.baseline_probe(baseline_settings(search.profile), fidelity),
        )
        return [search.trial(sides[0], fidelity, seed) for seed in seeds], [
            search.trial(sides[1], fidelity, seed) for seed in seeds
        ]

    purse, shortest = search.prober.purse, leader.best.trial.steps
    earlier = find_duel(search.seen, leader.optimizer)
    lengths = {search.real_steps * share // 32 for share in range(1, 33)} | {shortest}
    # An earlier confirmation stands unless a longer one can be had.
    lengths = {
        length for length in lengths if length >= (earlier.ours[0].trial.steps + 1 if earlier else shortest)
    }
    options = [(length, chosen) for length in sorted([steps] if steps else lengths, reverse=True)]
    if not earlier:  # time has run short
        options += [(max(1, shortest * share // 4), chosen[:1]) for share in (4, 3, 2)]
    for length, some in options:
        leaders, baselines = pairs(length, some)
        if purse.affords([*leaders, *baselines]):
            search.prober.run("Confirming the leader on fresh seeds", confirm=leaders, baseline=baselines)
            return


def _confirm_again(search: Search) -> None:
    """For a leader that another priority has chosen, as the first confirmation was made."""
    earlier = [seen.trial for seen in search.seen if seen.purpose == "confirm"]
    if earlier and (settings := earlier[-1].settings).weight_decay > search_priors().weak_decay:
        search.shrink = settings.lr * settings.weight_decay * search.real_steps
    _confirm(search, 2, earlier[-1].steps if earlier else max(seen.trial.steps for seen in search.seen))


def _verify(search: Search, settings: Settings, seeds: int) -> None:
    first = max((seen.trial.seed for seen in search.seen), default=search.request.seed) + 1
    sides = [settings] + [baseline_settings(search.profile)] * (settings != baseline_settings(search.profile))
    whole = Fidelity(search.real_steps)
    trials = [search.trial(side, whole, (first + at) % 2**31) for at in range(seeds) for side in sides]
    search.prober.run("Training at full length", verify=trials)
