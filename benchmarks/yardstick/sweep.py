"""Sweep each workload's set-ups over the rate: at full length, at shorter lengths and as scale models.

python -m benchmarks.yardstick.sweep [WORKLOAD...]

Rows are appended to benchmarks/tables/ as they are measured, and a second call goes on from there.
"""

import csv
import sys
import time
from collections import defaultdict
from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks.yardstick import BENCHMARKS, DRAWN, WORKLOADS, model_file
from optadvisor.catalog.cards import card
from optadvisor.forecast.lineup import line_up
from optadvisor.forecast.prior import SHRINKS
from optadvisor.request import Request
from optadvisor.slot import Slot
from optadvisor.targets.profile import Profile
from optadvisor.targets.source import Source, find_source
from optadvisor.trials.values import Cohort, Schedule, Settings, Trial

SEED = 1000
OTHER_SEEDS = (1001, 1002)
WEAK_DECAY = 0.01
# A strong decay is stated as lr × decay × steps, so that it is as strong at every rate. 0 is the weak one.
SETUPS = [
    *product(("adamw", "muon", "soap"), SHRINKS),
    *product(("schedule-free-adamw", "nag", "lamb"), (0,)),
]
LOWEST_RATE = {"adamw": 1.6e-4, "nag": 1e-3, "lamb": 1e-3}
RATE_STEP = 2.5
POWERS = range(-4, 11)  # of RATE_STEP: how far a line may be widened
FEWEST_STEPS = 4
MOST_ROTATIONS = 5e6
MEASURES = ("score", "train_loss", "mean_loss", "held_out_loss")
COLUMNS = ("length", "data", "optimizer", "shrink", "lr", *MEASURES, "schedule", "seed")
SLOT = Slot("cpu", lambda note: None)


class Line(NamedTuple):
    """Runs that differ only in their rate."""

    length: float  # a share of the steps
    data: float  # a share of the data
    optimizer: str
    shrink: float
    schedule: str = "usual"  # or "constant"
    seed: int = SEED


class Grid(NamedTuple):
    setups: list[tuple[str, int]]
    fidelities: list[tuple[float, float]]  # (length, data)
    margin: int = 2  # a line is widened until its best has this many rates on each side
    extras_at: tuple[float, ...] = (
        1,
        1 / 8,
    )  # the lengths with other seeds, and with set-ups that users have


_SHORT = [(1 / 8, 1), (1 / 32, 1), (1 / 128, 1), (1 / 8, 1 / 8), (1 / 32, 1 / 32)]
_CHEAP, _COSTLY = [(1, 1), (1 / 2, 1), *_SHORT], [(1, 1), (1 / 4, 1), *_SHORT]
_TWO = [*product(("adamw", "muon"), (0, 4))]
_THREE = [*_TWO, ("soap", 0)]
_FOUR = [*_THREE, ("schedule-free-adamw", 0)]
_LONG = Grid(_THREE, _COSTLY, margin=1, extras_at=(1 / 8,))
_WHOLE = Grid(SETUPS, [*_COSTLY, (1 / 4, 1 / 4)], margin=0)
_DRAWN = Grid([*SETUPS[:10], ("adamw", 0, "constant")], _WHOLE.fidelities, margin=1, extras_at=(1 / 4,))
# A costly workload has fewer set-ups. Those not named here have the whole grid, of eight rates a line.
GRIDS = defaultdict(
    lambda: _WHOLE,
    ratings_factors=Grid(
        [*product(("adamw",), (0, 4, 24)), ("schedule-free-adamw", 0), ("lamb", 0)], _COSTLY
    ),
    digits_pairs=Grid(SETUPS[:10], _CHEAP),
    shakespeare_lora=Grid(_FOUR, _CHEAP),
    shakespeare_words=Grid(_TWO, _COSTLY),
    cifar_resnet=Grid(_TWO, _COSTLY),
    lorenz_long=_LONG,
    mnist_noisy=Grid(SETUPS[:10], _CHEAP),
    mnist_denoiser=Grid(_FOUR, _COSTLY),
    clinc_lora=Grid(_TWO, _COSTLY),
    clinc_vectors=Grid([*_TWO, ("schedule-free-adamw", 0)], _COSTLY),
    graph_links=Grid([*product(("adamw", "muon"), (0, 4, 24))], _COSTLY),
    sorting_gru=Grid(_THREE, _COSTLY),
    photo_long=_LONG,
    **dict.fromkeys(DRAWN, _DRAWN),
)


def rate(optimizer, power):
    return float(f"{LOWEST_RATE.get(optimizer, 4e-4) * RATE_STEP**power:.3g}")


def rates(optimizer):
    return [rate(optimizer, power) for power in range(8)]


def grid_settings(optimizer, shrink, lr, real_steps, data=1, schedule="usual"):
    known = card(optimizer)
    weak = WEAK_DECAY / 100 if known.decay == "coupled" else WEAK_DECAY
    decay = shrink / (lr * real_steps) if shrink else weak
    is_constant = schedule == "constant" or known.capabilities.needs_no_schedule
    return Settings(
        optimizer=optimizer,
        hyperparameters={"lr": lr, "weight_decay": decay / data, **known.probe.settings},
        schedule=Schedule(shape="constant", warmup=0) if is_constant else Schedule(),
    )


def source_of(workload):
    name, _, draw = workload.partition("/")
    return find_source(model_file(name), draw.split("-") if draw else ())


def table_path(workload):
    return BENCHMARKS / "tables" / f"{workload}.csv"


def read_profile(workload):
    return Profile.model_validate_json(table_path(workload).with_suffix(".json").read_text())


def read_rows(workload):
    """Every row: also the untrained model's (length 0), other seeds' and those at a constant rate."""
    if not table_path(workload).exists():
        return []
    with table_path(workload).open() as file:
        rows = list(csv.DictReader(file))
    words = ("optimizer", "schedule")
    return [{name: text if name in words else float(text) for name, text in row.items()} for row in rows]


def read_table(workload):
    """The grid itself: one seed, and each optimizer's usual schedule."""
    return [r for r in read_rows(workload) if r["length"] and (r["schedule"], r["seed"]) == ("usual", SEED)]


class _Sweep:
    def __init__(self, workload):
        from optadvisor.trials.inspection import inspect_workload

        self.workload, self.source = workload, source_of(workload)
        self.profile = inspect_workload(SLOT, self.source, SEED)
        if not table_path(workload).exists():
            table_path(workload).with_suffix(".json").write_text(self.profile.model_dump_json() + "\n")
            table_path(workload).write_text(",".join(COLUMNS) + "\n")
        self.width = 128 if self.profile.lanes > (0 if workload in DRAWN else 1) else 1
        self.scores = defaultdict(dict)  # line -> rate -> (score, held-out loss)
        for row in read_rows(workload):
            line = Line(*(row[name] for name in Line._fields))
            self.scores[line][row["lr"]] = row["score"], row["held_out_loss"]

    def best_power(self, line):
        """Where the line is best, or else its optimizer at full length, or else most models."""
        scores = self.scores[line] or self.scores[Line(1, 1, line.optimizer, line.shrink)]
        tried = {power: scores[lr] for power in POWERS if (lr := rate(line.optimizer, power)) in scores}
        return min(tried, key=tried.get, default=4)

    def run_lines(self, lines, margin):
        """Runs the rates around each line's best, until that stops moving."""

        def powers(line):
            # In lanes, a rate more costs little and a round more costs much.
            if not margin:
                return range(8)
            if self.width > 1 and not self.scores[line]:
                is_short = line.length < line.data
                return range(SHRINKS.index(line.shrink) + is_short, 8 + (line.optimizer == "adamw"))
            best = self.best_power(line)
            usual_default = [2] if line == Line(1, 1, "adamw", 0) else []
            around = [best - margin, best + margin, *usual_default]
            return [power for power in POWERS if min(around) <= power <= max(around)]

        while self.run([(line, rate(line.optimizer, power)) for line in lines for power in powers(line)]):
            pass

    def run(self, points):
        """Runs those points of one fidelity and seed that are new, and says whether there were any."""
        from optadvisor.trials.loop import run_cohort

        points = [(line, lr) for line, lr in points if lr not in self.scores[line]]
        steps, width = self.profile.steps, self.width
        for start in range(0, len(points), width):
            some = points[start : start + width]
            trials = [
                Trial(
                    settings=grid_settings(line.optimizer, line.shrink, lr, steps, line.data, line.schedule),
                    steps=round(line.length * steps),
                    data_fraction=line.data,
                    seed=line.seed,
                )
                for line, lr in some
            ]
            cohort = Cohort(trials=trials, lanes=self.profile.lanes > 0, held_out_batches=64)
            outcomes = run_cohort(SLOT, self.source, SEED, self.profile, cohort)
            for point, outcome in zip(some, outcomes, strict=True):
                self._keep(*point, outcome)
        return bool(points)

    def _keep(self, line, lr, outcome):
        assert outcome.status != "failed", outcome.reason
        losses = outcome.losses or [np.nan]
        measured = (
            outcome.score,
            np.mean(losses[-len(losses) // 10 :]),
            np.mean(losses),
            outcome.held_out_loss,
        )
        measured = [float(f"{value:.6g}") for value in measured] if outcome.status == "ok" else [np.inf] * 4
        self.scores[line][lr] = measured[0], measured[-1]
        with table_path(self.workload).open("a", newline="") as file:
            csv.writer(file, lineterminator="\n").writerow([*line[:4], lr, *measured, *line[4:]])


def _suits(optimizer, profile):
    """It would race unasked, and is not too costly to sweep."""
    is_cheap = optimizer != "soap" or profile.work.rotations < MOST_ROTATIONS
    return is_cheap and optimizer in line_up(Request(source=Source(target="sweep")), profile).racing


def sweep(workload):
    table, grid = _Sweep(workload), GRIDS[workload]
    if workload in DRAWN:
        grid = grid._replace(setups=[setup for setup in grid.setups if _suits(setup[0], table.profile)])
    table.run([(Line(0, 1, "adamw", 0), 1e-3)])
    for length, data in grid.fidelities:
        if length * table.profile.steps >= FEWEST_STEPS and data >= table.profile.smallest_fraction:
            table.run_lines([Line(length, data, *setup) for setup in grid.setups], grid.margin)
    for length in grid.extras_at:
        # What users often have already.
        if workload not in DRAWN:
            table.run_lines([Line(length, 1, "nag", 0), Line(length, 1, "adamw", 0, "constant")], margin=1)
        leaders = [Line(length, 1, *setup) for setup in grid.setups]
        leaders = {
            Line(length, 1, "adamw", 0),
            min(leaders, key=lambda line: min(table.scores[line].values())),
        }
        for seed in OTHER_SEEDS:
            table.run(
                [(line._replace(seed=seed), rate(line.optimizer, table.best_power(line))) for line in leaders]
            )


if __name__ == "__main__":
    for name in sys.argv[1:] or (*WORKLOADS, *DRAWN):
        started = time.process_time()
        sweep(name)
        print(f"{name}: {len(read_rows(name))} rows, {time.process_time() - started:.0f} s", flush=True)
