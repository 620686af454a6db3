"""Run races and their peers, and retrain what they chose in a plain loop on fresh seeds.

python -m benchmarks.yardstick.measure [WORKLOAD...] [--replay] [--only races|peers] [--budgets 0.1 1] ...

The default is the whole protocol on the workloads set aside. Each result goes to benchmarks/results/ as it comes,
and a second call goes on from there; delete a file to measure again. Every cell gets one seed before any gets
a second, and small budgets come first, so that a part of the protocol is of use. `report` prints the figures.
"""

import argparse
import os
import tempfile
from functools import cache, partial
from itertools import product

from benchmarks.yardstick import SET_ASIDE, peers
from benchmarks.yardstick.arenas import BASELINES, Real, Replayed
from benchmarks.yardstick.results import Results
from optadvisor.catalog.cards import YOUR_SETUP
from optadvisor.trials.values import Schedule, Settings

BUDGETS = (0.1, 0.3, 1, 3, 10)
PEER_BUDGETS = (1, 3, 10)
NO_PROBES = 1e-4  # a budget
OPTIONS_BUDGET = 3  # at which `smallest-change` and `fastest` are retrained too


class Yardstick:
    def __init__(self, arena):
        self.arena, self.results = arena, Results(arena.folder, arena.workload)
        self._scores = cache(self._train)
        for name in arena.anchors:
            self.results.get(partial(self._anchor, name), kind="anchor", name=name)

    def _anchor(self, name):
        return self.retrained(self.own(name), name) | {"settings": self.arena.anchors[name].model_dump()}

    def own(self, baseline):
        """A baseline, as a race names it."""
        settings = self.arena.anchors[baseline]
        if baseline == "default" and isinstance(self.arena, Replayed):
            return settings
        rates = {"lr": settings.lr, "weight_decay": settings.weight_decay}
        return Settings(optimizer=YOUR_SETUP.id, hyperparameters=rates, schedule=Schedule(shape="own"))

    def retrained(self, settings, baseline=None, steps=None):
        key = settings.model_dump_json(), baseline if settings.is_baseline else None
        return {"settings": settings.model_dump(), **self._scores(*key, steps or self.arena.profile.steps)}

    def _train(self, settings, baseline, steps):
        return self.arena.scores(Settings.model_validate_json(settings), baseline, steps)

    def measure_race(self, runs, seed, baseline):
        key = {"kind": "race", "budget": runs, "baseline": baseline, "seed": seed}
        self.results.get(partial(self._race, runs, seed, baseline), **key)

    def _race(self, runs, seed, baseline):
        advice = self.arena.race(runs, seed, baseline, self.own(baseline))
        options = {option.id: option for option in advice.options}
        entry = {"verdict": advice.verdict, "cost": round(advice.cost.runs, 3)}
        entry["pick"] = self._option(options["best"], baseline)
        if advice.challenger:
            entry["challenger"] = self._option(advice.challenger, baseline)
        if (runs, baseline) == (OPTIONS_BUDGET, "default"):
            entry["smallest-change"] = self._option(options["smallest-change"], baseline)
            if isinstance(self.arena, Real):
                entry["equal time"] = self._at_equal_time(
                    {name: options[name] for name in ("best", "fastest")}
                )
        return entry

    def _option(self, option, baseline):
        if option.is_baseline:
            (anchor,) = self.results.find(kind="anchor", name=baseline)
            scores = {split: anchor[split] for split in ("validation", "test")}
        else:
            scores = self.retrained(peers.settings_of(option.recommendation), baseline)
        forecast = option.forecast and option.forecast.model_dump(
            include={"score", "low", "high", "baseline", "chance_better"}
        )
        return {**scores, "is_baseline": option.is_baseline, "forecast": forecast}

    def _at_equal_time(self, options):
        """Each option, for as many steps as it was measured to take in the default's time."""
        picks = {
            name: self.own("default") if option.is_baseline else peers.settings_of(option.recommendation)
            for name, option in options.items()
        }
        distinct = {some.model_dump_json(): some for some in (self.own("default"), *picks.values())}
        costs = dict(zip(distinct, self.arena.step_costs(distinct.values(), "default"), strict=True))
        steps = {
            name: round(self.arena.profile.steps / costs[some.model_dump_json()])
            for name, some in picks.items()
        }
        return {
            name: {"steps": steps[name], **self.retrained(picks[name], "default", steps[name])}
            for name in picks
        }

    def keep_peer(self, name, runs, seed, choose, baseline=None):
        key = {"kind": "peer", "name": name, "budget": runs, "seed": seed}
        self.results.get(lambda: self.retrained(choose(), baseline), **key)

    def measure_peers(self, seed, budgets):
        unprobed = partial(self.arena.race, NO_PROBES, 0, "default", None)
        self.keep_peer("prior", 0, 0, lambda: peers.settings_of(unprobed().recommendation))
        if isinstance(self.arena, Real):
            found = lambda: self.own("default").changed(lr=peers.lr_find(self.arena.retrainer))  # noqa: E731
            self.keep_peer("lr_find", round(100 / self.arena.profile.steps, 3), 0, found, "default")
        budgets = [runs for runs in budgets if runs in PEER_BUDGETS]
        search = cache(partial(peers.hyperband, self.arena, seed, budgets))
        for runs in budgets:
            self.keep_peer("optuna", runs, seed, lambda runs=runs: search()[runs])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", default=SET_ASIDE)
    parser.add_argument("--replay", action="store_true", help="use the stored sweeps in place of training")
    parser.add_argument("--only", choices=("races", "peers"))
    parser.add_argument("--budgets", nargs="+", type=float, default=BUDGETS)
    parser.add_argument("--baselines", nargs="+", choices=BASELINES, default=BASELINES)
    parser.add_argument("--seeds", nargs="+", type=int, default=(0, 1, 2))
    parser.add_argument("--release", metavar="COMMAND", help="measure only this other install of optadvisor")
    asked = parser.parse_args()
    yardstick = cache(lambda workload: Yardstick((Replayed if asked.replay else Real)(workload)))
    if asked.release:
        for seed, runs, workload in product(asked.seeds, asked.budgets, asked.workloads):
            choose = partial(peers.released, asked.release, workload, runs, seed)
            yardstick(workload).keep_peer("release", runs, seed, choose)
        return
    for seed in asked.seeds:
        for runs, baseline, workload in product(asked.budgets, asked.baselines, asked.workloads):
            if asked.only != "peers":
                print(f"{workload}: {runs:g}x from {baseline}, seed {seed}", flush=True)
                yardstick(workload).measure_race(runs, seed, baseline)
        for workload in asked.workloads if asked.only != "races" else ():
            print(f"{workload}: peers, seed {seed}", flush=True)
            yardstick(workload).measure_peers(seed, asked.budgets)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["OPTADVISOR_HOME"]:
        main()
