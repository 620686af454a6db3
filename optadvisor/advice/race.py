"""The race: bracket each optimizer's rate, compare them at their best, and confirm the leader."""

from optadvisor.advice.carry import rounded, to_probe, to_real
from optadvisor.advice.lineup import baseline_settings, line_up, starting_settings
from optadvisor.advice.observation import Fidelity
from optadvisor.advice.plan import make_plan
from optadvisor.advice.prober import Prober
from optadvisor.advice.ranking import rank
from optadvisor.advice.request import Request
from optadvisor.trials.values import Trial
from optadvisor.workload.profile import Profile


def run_lap(prober: Prober, request: Request, profile: Profile, only_confirm: bool) -> None:
    real = profile.steps
    assert real
    plan = make_plan(prober.purse, line_up(request, profile))
    if plan is None:
        return
    fidelity = Fidelity(plan.main)
    for factor in () if only_confirm else (1, 0.3, 3):
        starts = [starting_settings(name, request, profile) for name in plan.entrants]
        trials = [
            Trial(settings=to_probe(rounded(s, factor), fidelity, real), steps=plan.main, seed=request.seed)
            for s in starts
        ]
        prober.run("Comparing the optimizers", search=trials)
    leader = rank(prober.observations, request, profile).leader
    assert leader
    ours = to_real(leader.best.settings, leader.best.fidelity, real)
    sides = [
        [
            Trial(settings=to_probe(s, fidelity, real), steps=plan.main, seed=request.seed + 10 * (1 + i))
            for i in range(2)
        ]
        for s in (ours, baseline_settings(profile))
    ]
    prober.run("Confirming the leader on fresh seeds", confirm=sides[0], baseline=sides[1])
