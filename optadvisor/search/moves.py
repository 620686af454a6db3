"""The moves of a search: where each optimizer's next probes should be, and running those that fit."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from optadvisor.catalog.search import search_priors
from optadvisor.evidence.rates import fitted_rate, open_side
from optadvisor.forecast.carry import can_restrain, rate_boost, rounded, to_probe, to_real
from optadvisor.forecast.lineup import starting_settings
from optadvisor.request import Request
from optadvisor.search.prober import Prober
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import Fidelity, Observation
from optadvisor.trials.values import Settings, Trial
from optadvisor.verdict.standings import at, best_of, rate_points, untrained_score

LOWEST_RATE, HIGHEST_RATE = 1e-12, 1e3
UNMOVED, HARMLESS = 0.005, 0.03  # shares of the score
ROUNDING = 1.1  # how far two-digit rates can drift in being carried there and back
AFTER_DIVERGENCE = 12  # times lower


@dataclass
class Search:
    prober: Prober
    request: Request
    profile: Profile
    real_steps: int
    shrink: float = 0  # lr × decay × steps of the real run; 0 for a weak decay
    bracket_steps: int = 0
    reserve: list[list[Trial]] = field(default_factory=list)  # later rounds, which must stay affordable

    @property
    def seen(self) -> list[Observation]:
        return self.prober.observations

    def searched(self, optimizer: str) -> list[Observation]:
        return [seen for seen in self.seen if seen.optimizer == optimizer and seen.purpose == "search"]

    def tried(self, fidelity: Fidelity, optimizer: str) -> list[Observation]:
        return [self._as_judged(seen, fidelity) for seen in at(self.seen, fidelity, optimizer)]

    def _as_judged(self, seen: Observation, fidelity: Fidelity) -> Observation:
        """The bracket goes by the loss: after so few steps, a score such as accuracy is mostly chance."""
        if not self.profile.own_score or fidelity.steps > self.bracket_steps:
            return seen
        return replace(seen, outcome=seen.outcome.model_copy(update={"score": seen.outcome.held_out_loss}))

    def trial(self, settings: Settings, fidelity: Fidelity, seed: int | None = None) -> Trial:
        seed = self.request.seed if seed is None else seed
        return Trial(settings=settings, steps=fidelity.steps, data_fraction=fidelity.data_fraction, seed=seed)

    def restrained(self, settings: Settings, shrink: float) -> Settings:
        """Real-run settings, with the decay that gives this shrink."""
        if not can_restrain(settings.optimizer):
            return settings
        priors = search_priors()
        decay = min(max(shrink / (settings.lr * self.real_steps), priors.weak_decay), priors.most_decay)
        return settings.changed(weight_decay=float(f"{decay:.2g}"))

    def best_guess(self, optimizer: str, fidelity: Fidelity | None = None) -> Settings:
        """Settings for the real run, from the probes at this fidelity or else the latest that ended well."""
        usable = [seen.fidelity for seen in self.searched(optimizer) if seen.score < math.inf]
        if not usable:
            return self.restrained(starting_settings(optimizer, self.request, self.profile), self.shrink)
        fidelity = fidelity if fidelity in usable else usable[-1]
        alike = self.tried(fidelity, optimizer)
        best = best_of(alike).settings
        probed = moved(best, self._best_rate(alike) / best.lr)
        real = to_real(probed, fidelity, self.real_steps)
        # Too strong a decay is a cliff, so carrying stops short of where none was seen to work.
        excess = real.weight_decay / max(probed.weight_decay, search_priors().most_carried_decay)
        return moved(real, excess) if excess > 1 and can_restrain(optimizer) else real

    def _best_rate(self, alike: list[Observation]) -> float:
        points, best = rate_points(alike), best_of(alike)
        if not self._has_not_moved(best):
            return fitted_rate(points)
        # Probes too short to learn in are best at no rate at all. They show only which rates do harm.
        start = starting_settings(best.optimizer, self.request, self.profile)
        harmless = max(rate for rate, score in points if score <= best.merit + HARMLESS * abs(best.merit))
        return min(harmless, max(best.settings.lr, to_probe(start, best.fidelity, self.real_steps).lr))

    def _has_not_moved(self, seen: Observation) -> bool:
        untrained = untrained_score(
            [self._as_judged(run, seen.fidelity) for run in self.seen if not run.trial.steps]
        )
        return untrained is not None and abs(seen.score - untrained) <= UNMOVED * abs(untrained)

    def next_rates(self, optimizer: str, fidelity: Fidelity, step: float, eager: bool) -> list[Settings]:
        """Probes that would put a worse rate on both sides of the best. `eager` asks for all three at once."""
        tried = self.tried(fidelity, optimizer)
        if not tried:
            guess = self.best_guess(optimizer)
            # Scale models, once run, have chosen the decay.
            if all(seen.trial.data_fraction == 1 for seen in self.searched(optimizer)):
                guess = self.restrained(guess, self.shrink)
            centre = to_probe(guess, fidelity, self.real_steps)
            return [centre, moved(centre, 1 / step), moved(centre, step)] if eager else [centre]
        best = best_of(tried)
        if best.score == math.inf:
            return [moved(best.settings, 1 / AFTER_DIVERGENCE)] if best.outcome.status == "diverged" else []
        points = rate_points(tried)
        sides = {-1, 1} if len(points) == 1 else {open_side(points)} - {0}
        if len(points) > 1 and self._has_not_moved(best):
            sides = sides - {-1}
        # The further the best has run, the longer the stride.
        return [
            moved(best.settings, step ** (side * (1 if len(points) < 4 else 1.5))) for side in sorted(sides)
        ]

    def stopping_short(self, optimizer: str, fidelity: Fidelity) -> list[Settings]:
        """The other cure for overfitting: a weak decay, and a rate that goes only as far as the bracket went."""
        bracket = self.tried(Fidelity(self.bracket_steps), optimizer)
        if not bracket or best_of(bracket).score == math.inf:
            return []
        slow = rounded(best_of(bracket).settings, self.bracket_steps / self.real_steps)
        return [to_probe(slow, fidelity, self.real_steps)]

    def run(self, stage: str, wanted: Iterable[Settings], fidelity: Fidelity, share: float = 1.0) -> bool:
        """Run as many of these as fit in this share of the purse, in order. Returns whether any ran."""
        purse = self.prober.purse
        trials: list[Trial] = []
        known = [seen.trial for seen in self.seen if seen.purpose == "search"]
        for settings in wanted:
            trial = self.trial(settings, fidelity)
            if trial in known or trial in trials or not LOWEST_RATE < settings.lr < HIGHEST_RATE:
                continue
            if not purse.affords([*trials, trial], *self.reserve) or not purse.affords(
                [*trials, trial], share=share
            ):
                break
            trials.append(trial)
        return bool(self.prober.run(stage, search=trials))

    def ordered(self, optimizers: Sequence[str], fidelity: Fidelity) -> list[str]:
        """Those of them that were probed at this fidelity, best first."""
        probed = {name: best_of(tried).merit for name in optimizers if (tried := self.tried(fidelity, name))}
        return sorted(probed, key=lambda name: probed[name])

    def baseline_probes(self, baseline: Settings, fidelity: Fidelity) -> list[Settings]:
        """Carried all the way, and not at all: the bracket is too noisy to say which is fairer to it."""
        return (
            [self._carried(baseline, fidelity), _uncarried(baseline, fidelity)] if baseline.lr else [baseline]
        )

    def baseline_probe(self, baseline: Settings, fidelity: Fidelity) -> Settings:
        """The baseline, carried as a candidate is, but never past the rate that served its optimizer best.

        At its own rate in a short probe, even a perfectly tuned baseline would lose.
        """
        if not baseline.lr:
            return baseline
        name, carried = baseline.optimizer, self._carried(baseline, fidelity)
        ceiling = self.best_guess(name).lr * rate_boost(name, fidelity, self.real_steps)
        if not self.searched(name) or carried.lr <= ROUNDING * ceiling:
            return carried
        if ceiling <= baseline.lr:
            return _uncarried(baseline, fidelity)
        return moved(carried, ceiling / carried.lr)

    def _carried(self, baseline: Settings, fidelity: Fidelity) -> Settings:
        is_unrestrained = baseline.lr * baseline.weight_decay * self.real_steps < 1
        if self.shrink and is_unrestrained and fidelity.data_fraction == 1:
            # It must travel as far as in the real run, or the probe would stop it before it overfits.
            return moved(baseline, self.real_steps / fidelity.steps)
        return to_probe(baseline, fidelity, self.real_steps)


def _uncarried(baseline: Settings, fidelity: Fidelity) -> Settings:
    return rounded(baseline, decay_factor=1 / fidelity.data_fraction)


def moved(settings: Settings, factor: float) -> Settings:
    """At another rate. A strong decay moves the other way, which keeps its timescale."""
    is_strong = settings.weight_decay > search_priors().weak_decay and can_restrain(settings.optimizer)
    return rounded(settings, factor, 1 / factor if is_strong else 1)
