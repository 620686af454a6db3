"""What a budget should buy, and how long it would take."""

import math
from dataclasses import dataclass

import numpy as np

from optadvisor.forecast.lineup import line_up
from optadvisor.forecast.prior import stored_prior
from optadvisor.request import Request
from optadvisor.search.prober import Purse
from optadvisor.search.stages import allowance, runs_left, seconds_for
from optadvisor.targets.profile import Profile
from optadvisor.verdict.result import Prospect


@dataclass(frozen=True)
class Outlook:
    entrants: tuple[str, ...]
    skipped: dict[str, str]  # with the reasons
    asked: Prospect | None  # the request's own budget; none where it buys no probe
    larger: tuple[Prospect, ...]  # up to three, in rising order


def outlook(request: Request, profile: Profile, workers: int) -> Outlook:
    """`profile.steps` must be known."""
    lineup, purse = line_up(request, profile), Purse.of(request.budget, profile, workers)
    runs = runs_left(purse)
    asked = prospect(runs, purse) if allowance(purse, 0, 0) else None
    return Outlook(lineup.racing, lineup.skipped, asked, larger_budgets(runs, purse))


def prospect(runs: float, purse: Purse) -> Prospect:
    """As in the replayed races of the nearest budgets."""
    known = stored_prior().fit.expectations
    place, places = math.log(runs), [math.log(some.runs) for some in known]
    return Prospect(
        runs=float(f"{runs:.2g}"),
        seconds=round(seconds_for(runs, purse), 1),
        margin=round(float(np.interp(place, places, [some.margin for some in known])), 3),
        gains_found=round(float(np.interp(place, places, [some.gains_found for some in known])), 2),
    )


def larger_budgets(runs: float, purse: Purse) -> tuple[Prospect, ...]:
    larger = [some.runs for some in stored_prior().fit.expectations if some.runs >= 1.5 * runs]
    return tuple(prospect(budget, purse) for budget in larger[:3])
