"""What a budget would buy, before any probe."""

from dataclasses import dataclass

from optadvisor.forecast.lineup import line_up
from optadvisor.request import Budget, Request
from optadvisor.search.plan import make_plan, seconds_a_run
from optadvisor.search.prober import Purse
from optadvisor.targets.profile import Profile
from optadvisor.verdict.result import Prospect


@dataclass(frozen=True)
class Outlook:
    entrants: tuple[str, ...]
    skipped: dict[str, str]  # with the reasons
    asked: Prospect | None  # the request's own budget; none where it buys no probe
    larger: tuple[Prospect, ...]  # two or three, in rising order


def outlook(request: Request, profile: Profile, workers: int) -> Outlook:
    """`profile.steps` must be known."""
    lineup, purse = line_up(request, profile), Purse.of(request.budget, profile, workers)
    plan = make_plan(purse, lineup)
    a_run = seconds_a_run(Purse.of(Budget(runs=3), profile, workers))

    def prospect(runs: float) -> Prospect:
        return Prospect(
            runs=runs, seconds=runs * a_run, margin=0.1 / (1 + runs), gains_found=runs / (1 + runs)
        )

    larger = [runs for runs in (0.3, 1, 3, 10, 30, 100) if not plan or runs > 1.5 * plan.runs][:3]
    return Outlook(
        plan.entrants if plan else (),
        lineup.skipped,
        plan and prospect(plan.runs),
        tuple(map(prospect, larger)),
    )
