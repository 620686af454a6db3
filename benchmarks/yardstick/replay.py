"""Replay the search on the stored sweeps, in seconds, with no training.

python -m benchmarks.yardstick.replay [WORKLOAD...]

Scores between grid points are interpolated, every seed gets the same score, and only the rate and the decay
have any effect. So this compares strategies; the reported figures come from `measure`.
"""

import sys
import time
from collections import defaultdict

import numpy as np
from scipy.interpolate import Akima1DInterpolator

from benchmarks.yardstick import DEVELOPMENT, sweep
from optadvisor.forecast.lineup import DEFAULT_BASELINE
from optadvisor.report.advice import advise
from optadvisor.request import Budget, Request
from optadvisor.search.journal import Lap
from optadvisor.search.prober import Prober
from optadvisor.search.race import run_lap
from optadvisor.targets.profile import Profile
from optadvisor.targets.source import Source
from optadvisor.trials.values import Outcome, Trial

BUDGETS = (0.3, 1, 3, 10)
SLANT, LENGTH_SLANT = 0.6, 0.25


def _neighbours(levels, value, scale):
    """The levels on either side of a value, with their weights."""
    levels = sorted(levels)
    place = np.interp(scale(value), scale(levels), range(len(levels)))
    return [(level, 1 - abs(at - place)) for at, level in enumerate(levels) if abs(at - place) < 1]


class Tables:
    """A workload's sweep, as a function from a trial to its outcome."""

    def __init__(self, workload):
        self.profile = Profile.model_validate_json(
            sweep.table_path(workload).with_suffix(".json").read_text()
        )
        self.rows = sweep.read_table(workload)
        self.worst = 3 * np.median([row["score"] for row in self.rows if row["length"] < 0.1])
        lines = defaultdict(list)
        for row in self.rows:
            for is_scale_model in {row["data"] < 1, row["data"] < 1 or row["length"] == 1}:
                lines[row["optimizer"], is_scale_model, row["length"], row["shrink"]].append(row)
        self._lines = {
            key: Akima1DInterpolator(
                np.log([row["lr"] for row in rows]),
                np.log([[min(row[name], self.worst) for name in sweep.MEASURES[:3]] for row in rows]),
                method="makima",
            )
            for key, rows in lines.items()
        }

    def _measures(self, optimizer, is_scale_model, length, shrink, lr):
        keys = [key for key in self._lines if key[:2] == (optimizer, is_scale_model)]
        total = 0
        for near_length, length_weight in _neighbours({key[2] for key in keys}, length, np.log):
            for near_shrink, weight in _neighbours({key[3] for key in keys}, shrink, np.log1p):
                line = self._lines[optimizer, is_scale_model, near_length, near_shrink]
                # The valley of good settings runs aslant, so neighbours are taken along it.
                slant = SLANT * np.log((1 + near_shrink) / (1 + shrink))
                wanted = np.log(lr) + slant + LENGTH_SLANT * np.log(length / near_length)
                inside = np.clip(wanted, line.x[0], line.x[-1])
                # Past the grid's edge nothing is known, so it looks slightly worse than the edge.
                total += length_weight * weight * (line(inside) + 0.02 * abs(wanted - inside))
        return np.exp(total)

    def outcome(self, trial):
        settings, real = trial.settings, self.profile.steps
        if not trial.steps:
            return Outcome(status="ok", steps=0, score=self.worst)
        if settings.optimizer not in {row["optimizer"] for row in self.rows}:
            return Outcome(status="failed", steps=trial.steps, reason="It was not swept.")
        decay = settings.weight_decay * trial.data_fraction
        shrink = settings.lr * decay * real if decay > 1.5 * sweep.WEAK_DECAY else 0
        point = (settings.optimizer, trial.data_fraction < 1, trial.steps / real, shrink, settings.lr)
        score, train_loss, mean_loss = self._measures(*point)
        fall = np.exp(-8 * np.linspace(0, 1, trial.steps))
        losses = train_loss + max(mean_loss - train_loss, 1e-9) * fall / fall.mean()
        return Outcome(
            status="ok", steps=trial.steps, losses=losses.tolist(), score=score, held_out_loss=score
        )

    def gap_closed(self, settings):
        default, ours = (
            self.outcome(Trial(settings=some, steps=self.profile.steps, seed=0)).score
            for some in (DEFAULT_BASELINE, settings)
        )
        best = min(row["score"] for row in self.rows if row["length"] == 1)
        return max(-1, (default - ours) / (default - best)) if ours else -1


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


def replay(outcome_of, profile, request):
    """The advice and the journal of a race in which `outcome_of` stands in for training."""

    def train(stage, cohorts, keep):
        for index, cohort in enumerate(cohorts):
            keep(index, [outcome_of(trial) for trial in cohort.trials])

    journal = MemoryJournal(request.budget, request.priority)
    run_lap(Prober(journal, profile, train, time.monotonic()), request, profile, only_confirm=False)
    return advise("replay", request, profile, journal.records(), journal.laps), journal


def main(workloads):
    gaps = []
    print(" " * 20, *(f"{f'{runs}x':<34}" for runs in BUDGETS))
    for workload in workloads:
        tables, cells = Tables(workload), []
        for runs in BUDGETS:
            request = Request(source=Source(target=workload), budget=Budget(runs=runs))
            advice, _ = replay(tables.outcome, tables.profile, request)
            chosen = advice.recommendation
            gaps.append(tables.gap_closed(chosen))
            cells.append(
                f"{gaps[-1]:5.2f} {chosen.optimizer[:5]:5} {chosen.lr:<7g} "
                f"{chosen.weight_decay:<6g} {advice.cost.runs:5.2f}x "
            )
        print(f"{workload:20}", *cells)
    print(f"{'mean':20}", *(f"{mean:<34.2f}" for mean in np.reshape(gaps, (-1, len(BUDGETS))).mean(0)))


if __name__ == "__main__":
    main(sys.argv[1:] or DEVELOPMENT)
