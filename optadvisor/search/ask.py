"""One step of the search: from the probes so far, to what is decided and what to run next. Pure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from random import Random

import numpy as np

from optadvisor.evidence.rates import open_side
from optadvisor.forecast.costs import step_cost
from optadvisor.forecast.forecaster import UNTRIED, Forecaster
from optadvisor.forecast.lineup import line_up
from optadvisor.forecast.points import Point, Points
from optadvisor.forecast.prior import log_epochs
from optadvisor.request import MOST_SEED, Request
from optadvisor.search.journal import Round
from optadvisor.search.prober import Purse
from optadvisor.search.stages import STAGES, Allowance, allowance, fitted, searching_share
from optadvisor.search.value import Field
from optadvisor.search.variants import variant_of
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import Fidelity, Observation, Purpose
from optadvisor.trials.values import Settings, Trial
from optadvisor.verdict.choice import CHANCE_NEEDED, GAIN_NEEDED, Choice
from optadvisor.verdict.decisions import Decisions
from optadvisor.verdict.standings import Standing, best_of, standings

HOPELESS = 0.01  # a chance of being the best
LOST = 0.8  # the spread of the log of the leader's good rates, past which short probes must find them first
LARGEST_SCALE_MODEL = 0.5  # a larger one would only repeat the probe on all the data


@dataclass(frozen=True)
class Search:
    observations: Sequence[Observation]
    request: Request
    profile: Profile
    earlier: Decisions

    @cached_property
    def forecaster(self) -> Forecaster:
        return Forecaster(self.observations, self.request, self.profile)

    @cached_property
    def _probed(self) -> set[str]:
        return {seen.optimizer for seen in self.observations if seen.trial.steps}

    @cached_property
    def _arms(self) -> list[int]:
        """Those still racing. The baseline's optimizer always is, unless it cannot be run at all."""
        space, lineup = self.forecaster.space, line_up(self.request, self.profile)
        failed = self._probed - {seen.optimizer for seen in self.forecaster.probes}
        own = [space.baseline.optimizer] * bool(self.profile.current)
        names = [name for name in dict.fromkeys((*own, *lineup.racing)) if name not in failed]
        return [space.index[name] for name in [n for n in names if n not in self.earlier.dropped] or names]

    @cached_property
    def field(self) -> Field:
        return Field(self.forecaster, self._arms)

    @cached_property
    def decisions(self) -> Decisions:
        forecaster = self.forecaster
        if not forecaster.probes or not self._arms:
            return self.earlier
        dropped = dict(self.earlier.dropped)
        for at in self._arms:
            name = forecaster.space.arms[at].id
            steps = [seen.trial.steps for seen in forecaster.probes if seen.optimizer == name]
            if (
                at
                and steps
                and at not in (*self._unbracketed, *self._last_winner)
                and self.field.arm_chances[at] < HOPELESS
            ):
                dropped[name] = max(steps)
        is_clear = max(self._chance, 1 - self._chance) >= CHANCE_NEEDED
        settled = (
            is_clear and (self.earlier.settled or self.field.regret < GAIN_NEEDED) and not self._unprobed
        )
        return Decisions(overfits=self._overfits, dropped=dropped, settled=settled)

    @cached_property
    def _chance(self) -> float:
        """That the leader gains enough for a switch."""
        return self.forecaster.contests([self.field.points[self.field.leader]])[0].chance(GAIN_NEEDED)

    @cached_property
    def _challenger(self) -> Point | None:
        return Choice(self.forecaster, self.request).challenger

    @property
    def _is_contested(self) -> bool:
        return bool(self.profile.current) and (not self.forecaster.probes or self._chance < 1 - HOPELESS)

    @property
    def _overfits(self) -> bool | None:
        forecaster = self.forecaster
        chance = forecaster.overfitting
        # A short probe on all the data cannot see it.
        could_see = (forecaster.probed.length - forecaster.probed.data).max() > math.log(LARGEST_SCALE_MODEL)
        if chance and (not could_see or max(chance, 1 - chance) < CHANCE_NEEDED):
            return None
        return chance > 0.5

    @cached_property
    def _unprobed(self) -> list[int]:
        first, index = line_up(self.request, self.profile).first, self.forecaster.space.index
        return [index[name] for name in first if name not in self._probed]

    @cached_property
    def _standings(self) -> dict[str, Standing]:
        return standings(self.observations, self.profile.noiseless)

    @cached_property
    def _unbracketed(self) -> list[int]:
        """Those that were asked for, never swept, and are best at the edge of the rates that they have tried."""
        first, space = line_up(self.request, self.profile).first, self.forecaster.space
        known = self._standings
        return [
            at
            for at in self._arms
            if (arm := space.arms[at]).id in first and arm.has_rate and not arm.is_swept
            if arm.id not in known or len(known[arm.id].rates) < 2 or open_side(known[arm.id].rates)
        ]

    def next_round(self, purse: Purse, done: Sequence[Round]) -> Round | None:
        if not self._arms or (done and done[-1].stage == len(STAGES) - 1):
            return None
        spent = sum(seen.outcome.steps for seen in self.observations) / self.forecaster.space.steps
        # The baseline's optimizer comes first, at several rates.
        is_new = self.forecaster.space.baseline.optimizer not in self._probed
        owed = [0, 0] * (is_new and 0 in self._arms) + [at for at in self._unprobed if at]
        owed += self._unbracketed * (not done or done[-1].stage == 0)
        owed += [at for at in self._last_winner if at not in owed]
        if done and done[-1].stage == 0 and len(done) < len(STAGES) and self._is_lost:
            # Either the rates were far off, or the probes too short to leave a plateau.
            steps = min(2 * max(trial.steps for trial in done[-1].trials), self.forecaster.space.steps)
            share = min(STAGES[1].share, searching_share(purse, spent, self._is_contested))
            again = Allowance(0, len(done[0].trials) // 2, steps, share)
            if widening := self._searching(again, purse, owed):
                return widening
        first = done[-1].stage + 1 if done else 0
        allowed = allowance(purse, spent, first, len(owed), self._is_contested)
        if allowed and self.decisions.settled and not allowed.confirms:
            allowed = fitted(purse, len(STAGES) - 1, 2 * min(2, allowed.probes // 2), STAGES[-1].share)
        if allowed is None:
            return None
        if allowed.confirms and self.forecaster.probes:
            return self.confirming(allowed, purse)
        return self._searching(allowed, purse, owed)

    @property
    def _last_winner(self) -> list[int]:
        """The optimizer of the best probe so far. It goes on whatever the forecast says, which may be wrong."""
        ended = [seen for seen in self.forecaster.probes if seen.score < math.inf]
        return [self.forecaster.space.index[best_of(ended).optimizer]] if ended else []

    @property
    def _is_lost(self) -> bool:
        return bool(self.forecaster.posterior.shifts(self.field.points[self.field.leader].arm).std() > LOST)

    def _scale_model(self, steps: int) -> Fidelity | None:
        """As many epochs as the real run, as far as the data can be cut."""
        fraction = max(steps / self.forecaster.space.steps, self.profile.smallest_fraction)
        is_useful = fraction <= LARGEST_SCALE_MODEL and log_epochs(self.profile) != 0
        return Fidelity(steps, round(fraction, 4)) if is_useful else None

    def _searching(self, allowed: Allowance, purse: Purse, owed: Sequence[int]) -> Round | None:
        forecaster, space, seed = self.forecaster, self.forecaster.space, self.request.seed
        arms = [at for at in self._arms if space.arms[at].id not in self.decisions.dropped]
        scale_model = None if allowed.fills_lanes else self._scale_model(allowed.steps)
        fidelities = [at for at in (Fidelity(allowed.steps), scale_model) if at]
        grids = (self._widening(forecaster.grid(arm, at, 2, seed)) for arm in arms for at in fidelities)
        probes = sum(grids, Points([]))
        is_timed = purse.steps == math.inf
        costs = {at: step_cost(space.arms[at].id, self.profile) if is_timed else 1 for at in arms}
        variants = self._variants(allowed)
        trials = [Trial(settings=settings, steps=allowed.steps, seed=seed) for settings in variants]
        for point in self.field.most_telling(
            probes, allowed.probes - len(variants), costs, owed, allowed.fills_lanes
        ):
            share = round(math.exp(point.data), 4)
            trials.append(
                Trial(settings=space.settings(point), steps=allowed.steps, data_fraction=share, seed=seed)
            )
        known = [seen.trial for seen in self.observations]
        trials = [trial for trial in trials if trial not in known]
        while trials and not purse.affords(trials, allowed.share):
            trials.pop()
        if not trials:
            return None
        purposes: list[Purpose] = ["search"] * len(trials)
        if all(trial.steps for trial in known):
            trials.append(Trial(settings=trials[0].settings, steps=0, seed=seed))
            purposes.append("side")
        return Round(title=STAGES[allowed.stage].title, stage=allowed.stage, trials=trials, purposes=purposes)

    def _widening(self, grid: Points) -> Points:
        """For an optimizer that was never swept and is best at an edge, the rates past that edge."""
        arm, space = int(grid.arm[0]), self.forecaster.space
        known = self._standings.get(space.arms[arm].id)
        if arm not in self._unbracketed or known is None or len(known.rates) < 2:
            return grid
        past = open_side(known.rates) * (grid.rate - space.point(best_of(known.line).settings).rate)
        beyond = np.flatnonzero(past > UNTRIED)
        return grid.take(beyond) if len(beyond) else grid

    def _variants(self, allowed: Allowance) -> list[Settings]:
        """Where probes are whole runs and the rates are known, half go to the leader's other hyperparameters."""
        space = self.forecaster.space
        if allowed.steps < space.steps or not self.forecaster.probes:
            return []
        leader = space.settings(self._challenger or self.forecaster.baseline)
        random, known = Random(len(self.observations)), self.profile.candidate(leader.optimizer)
        drawn = (variant_of(leader, known, random) for _ in range(allowed.probes // 2))
        return list({some.model_dump_json(): some for some in drawn if some != leader}.values())

    def confirming(self, allowed: Allowance, purse: Purse) -> Round | None:
        """The leader and the baseline, in pairs on seeds that had no part in choosing it."""
        forecaster = self.forecaster
        leader = self._challenger
        if leader is None:
            return None
        seeds = fresh_seeds(self.observations, self.request, allowed.probes // 2)
        steps = allowed.steps
        while steps:
            fidelity = (forecaster.overfitting > 0.5 and self._scale_model(steps)) or Fidelity(steps)
            sides = [self._carried(point, fidelity) for point in (leader, forecaster.baseline)]
            trials = [
                Trial(settings=settings, steps=steps, data_fraction=fidelity.data_fraction, seed=seed)
                for seed in seeds
                for settings in sides
            ]
            if purse.affords(trials, allowed.share):
                purposes = ["confirm", "baseline"] * len(seeds)
                return Round(title=STAGES[-1].title, stage=allowed.stage, trials=trials, purposes=purposes)
            steps = steps * 3 // 4  # the leader's steps take longer than was planned for
        return None

    def _carried(self, point: Point, fidelity: Fidelity) -> Settings:
        forecaster = self.forecaster
        if point == forecaster.baseline and fidelity == forecaster.space.whole:
            return forecaster.space.baseline
        return forecaster.carried(point, fidelity)


def fresh_seeds(observations: Sequence[Observation], request: Request, wanted: int) -> list[int]:
    used = {request.seed, *(seen.trial.seed for seen in observations)}
    # Far apart, so that races on neighbouring seeds share none.
    seeds = ((request.seed + 1_009 * step) % (MOST_SEED + 1) for step in count(1))
    return list(islice((seed for seed in seeds if seed not in used), wanted))
