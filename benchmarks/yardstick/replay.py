"""Races on the stored sweeps, with no training.

Scores between grid points are interpolated, each seed adds noise, and only the rate and the decay have any effect.
So this compares strategies; the reported figures come from `measure`.
"""

import copy
import math
import time
import zlib
from functools import cache

import numpy as np

from benchmarks.yardstick import sweep
from benchmarks.yardstick.surfaces import Surface
from optadvisor.catalog.cards import card
from optadvisor.forecast.analogues import Curves
from optadvisor.forecast.lineup import DEFAULT_BASELINE
from optadvisor.forecast.points import Point, Points
from optadvisor.forecast.prior import CONSTANT_RATE, LINES
from optadvisor.report.advice import advise
from optadvisor.search.journal import Lap
from optadvisor.search.prober import Prober
from optadvisor.search.race import run_lap
from optadvisor.targets.profile import CurrentSetup
from optadvisor.targets.schedule import ScheduleCurve, Track
from optadvisor.trials.values import Outcome

USUAL_NOISE = 0.03  # in a workload's unit, where its table has one seed only
DECAYING = ScheduleCurve(knots=(0, 1), tracks=[Track(shape=(1, 0), peaks=[(0, "lr", 1)])])


class Tables:
    """A workload's sweep, as a function from a trial to its outcome."""

    def __init__(self, workload):
        self.surface = Surface(workload, keep_bad_scores=True)
        self.profile, self.rows = self.surface.profile, sweep.read_table(workload)
        self.baseline = DEFAULT_BASELINE
        self._grid = self.surface.grid()[..., None]
        self._noise = self._seed_noise()
        self._worst = 0 if self.profile.maximize else math.inf  # no accuracy is negative

    def _seed_noise(self):
        alike = {}
        for row in self.surface.rows:
            key = tuple(row[name] for name in ("length", "data", "optimizer", "shrink", "lr", "schedule"))
            alike.setdefault(key, []).append(self.surface.in_units(self.surface.scale.warp(row["score"])))
        spreads = [
            np.std(seeds, ddof=1) for seeds in alike.values() if len(seeds) > 1 and np.isfinite(seeds).all()
        ]
        return float(np.median(spreads)) if spreads else USUAL_NOISE

    def with_baseline(self, settings):
        """The same workload, for a user who trains with these settings."""
        changed = copy.copy(self)
        current = CurrentSetup(
            name=card(settings.optimizer).name,
            lr=settings.lr,
            weight_decay=settings.weight_decay,
            scheduler="LambdaLR",
            state_size=card(settings.optimizer).state_size,
            function="",
            like=settings.optimizer,
            curve=None if settings.schedule.shape == "constant" else DECAYING,
        )
        changed.profile, changed.baseline = self.profile.model_copy(update={"current": current}), settings
        return changed

    def _setup(self, settings):
        if settings.is_baseline:
            settings = self.baseline.changed(**settings.hyperparameters)
        is_constant = settings.optimizer == "adamw" and settings.schedule.shape == "constant"
        return settings, CONSTANT_RATE if is_constant else settings.optimizer

    def _units(self, settings, steps, data=1):
        (settings, line), real = self._setup(settings), self.profile.steps
        decay = settings.weight_decay * data
        shrink = settings.lr * (decay - sweep.WEAK_DECAY) * real * (decay > 1.5 * sweep.WEAK_DECAY)
        rate = math.log(settings.lr / card(settings.optimizer).probe.start_lr)
        points = Points([Point(0, rate, shrink, math.log(steps / real), math.log(data))])
        curves = Curves(self._grid, points, np.array([LINES.index(line)]), 0.3, np.ones(1))
        # Nothing is known of a stronger decay than was swept, so it looks slightly worse.
        strongest = max(swept for name, swept in self.surface.setups if name == line)
        beyond = max(0, math.log((1 + shrink) / (1.2 + 1.2 * strongest)))
        return curves.each(np.array([self.surface.centre])).item() + 0.1 * beyond

    def score(self, settings, steps=None):
        """Of the real run, without noise. Lower is better."""
        return float(self.surface.score(self._units(settings, steps or self.profile.steps)))

    def outcome(self, trial):
        if not trial.steps:
            untrained = float(self.surface.score(self.surface.untrained))
            return Outcome(status="ok", steps=0, score=untrained, held_out_loss=untrained)
        if (self._setup(trial.settings)[1], 0) not in self.surface.setups:
            return Outcome(status="failed", steps=0, reason="It was not swept.")
        # Half of a seed's variance is shared by all the trials that see its batches.
        keys = (f"{trial.seed} {trial.steps} {trial.data_fraction}", trial.model_dump_json())
        noise = sum(np.random.default_rng(zlib.crc32(key.encode())).normal() for key in keys) / math.sqrt(2)
        units = self._units(trial.settings, trial.steps, trial.data_fraction) + self._noise * noise
        score = min(float(self.surface.score(units)), self._worst)
        losses = abs(score) * (1 + np.exp(-8 * np.linspace(0, 1, min(trial.steps, 64))))
        return Outcome(
            status="ok", steps=trial.steps, losses=losses.tolist(), score=score, held_out_loss=score
        )

    def gap_closed(self, settings):
        if (self._setup(settings)[1], 0) not in self.surface.setups:
            settings = settings.model_copy(update={"optimizer": "adamw"})
        default, best = (
            self.score(DEFAULT_BASELINE),
            min(row["score"] for row in self.rows if row["length"] == 1),
        )
        return float(np.clip((default - self.score(settings)) / (default - best), -1, 1.25))


@cache
def tables(workload):
    return Tables(workload)


class MemoryJournal:
    def __init__(self, budget, priority="balanced"):
        self.laps = (Lap(budget=budget, priority=priority),)
        self._records = []

    def records(self):
        return sorted(self._records, key=lambda record: (record.lap, record.round, record.index))

    def add(self, record):
        self._records.append(record)

    def update_lap(self, **changes):
        self.laps = (*self.laps[:-1], self.laps[-1].model_copy(update=changes))


def race(outcome_of, profile, request, journal=None):
    """The journal of a race in which `outcome_of` stands in for training."""

    def train(stage, cohorts, keep):
        for index, cohort in enumerate(cohorts):
            keep(index, [outcome_of(trial) for trial in cohort.trials])

    journal = journal or MemoryJournal(request.budget, request.priority)
    run_lap(Prober(journal, profile, train, time.monotonic()), request, profile, only_confirm=False)
    return journal


def replay(outcome_of, profile, request):
    """The advice and the journal."""
    journal = race(outcome_of, profile, request)
    return advise("replay", request, profile, journal.records(), journal.laps), journal
