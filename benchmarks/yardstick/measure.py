"""Run the race and its peers on each workload, and retrain what they chose in a plain loop on fresh seeds.

python -m benchmarks.yardstick.measure [race|peers] [WORKLOAD...]

Results go to benchmarks/results/yardstick/ as they come, and a second call goes on from there. Delete a
workload's `race` file to measure a changed search. `report` prints the table.
"""

import json
import os
import sys
import tempfile
from functools import partial

import optadvisor
from benchmarks import plain
from benchmarks.yardstick import BENCHMARKS, WORKLOADS, model_file, peers, sweep
from optadvisor.files import write_atomically
from optadvisor.targets.profile import Profile

RESULTS = BENCHMARKS / "results" / "yardstick"
FRESH_SEEDS = (9001, 9011, 9021)
PEER_BUDGETS = (1, 3, 10)
# (budget, seed, baseline)
RACES = [
    *((runs, seed, "default") for seed in (0, 1) for runs in (3, 10, 1, 0.3)),
    (3, 2, "default"),
    (3, 2, "best"),
    (10, 2, "best"),
]
MODEL_NAMES = ("make_model", "train_dataloader", "val_dataloader", "compute_loss", "STEPS")


class Results:
    def __init__(self, workload, part):
        self.path = RESULTS / f"{workload}.{part}.json"
        self.entries = json.loads(self.path.read_text()) if self.path.exists() else {}

    def get(self, key, measure):
        if key not in self.entries:
            self.entries[key] = measure()
            RESULTS.mkdir(parents=True, exist_ok=True)
            lines = [f" {json.dumps(name)}: {json.dumps(value)}" for name, value in self.entries.items()]
            write_atomically(self.path, "{\n" + ",\n".join(lines) + "\n}\n")
            print(self.path.stem, key, self.entries[key], flush=True)
        return self.entries[key]


class Workload:
    def __init__(self, name):
        self.name = name
        self.profile = Profile.model_validate_json(sweep.table_path(name).with_suffix(".json").read_text())
        # The three costly workloads differ little from seed to seed.
        self.retrainer = plain.Retrainer(
            plain.load(model_file(name)), FRESH_SEEDS[: 3 if self.profile.lanes > 1 else 2]
        )
        scores = peers.full_runs(name)
        self.best = min(scores, key=scores.get)

    def configure(self, point):
        return peers.configure_for(sweep.grid_settings(*point, self.retrainer.steps), self.profile)

    def measure_peers(self):
        results, retrainer = Results(self.name, "peers"), self.retrainer

        def retrained(point):
            same = (entry for entry in results.entries.values() if entry.get("chose") == list(point))
            return next(same, None) or {
                "chose": list(point),
                "losses": retrainer.losses(self.configure(point)),
            }

        def found_rate():
            rate = peers.lr_find(retrainer)
            return {"chose": rate, "losses": retrainer.losses(partial(plain.default_adamw, lr=rate))}

        results.get("default", lambda: {"losses": retrainer.losses(plain.default_adamw)})
        results.get("best", partial(retrained, self.best))
        results.get("lr_find", found_rate)
        searched = results.get(
            "hyperband search", partial(peers.hyperband, retrainer, self.profile, PEER_BUDGETS)
        )
        for runs in PEER_BUDGETS:
            results.get(f"fixed list {runs}x", partial(retrained, peers.fixed_list(self.name, runs)))
            results.get(f"hyperband {runs}x", partial(retrained, searched[str(runs)]))

    def measure_races(self):
        results = Results(self.name, "race")
        for runs, seed, baseline in RACES:
            results.get(f"{runs}x seed {seed} against {baseline}", partial(self._race, runs, seed, baseline))

    def _race(self, runs, seed, baseline):
        names = {name: self.retrainer.names[name] for name in MODEL_NAMES}
        if baseline == "best":
            names["configure_optimizers"] = self.configure(self.best)
        advice = optadvisor.recommend(**names, budget=f"{runs}x", seed=seed, progress=False)
        return {
            "budget": runs,
            "baseline": baseline,
            "verdict": advice.verdict,
            "chose": advice.recommendation.model_dump(include={"optimizer", "hyperparameters", "schedule"}),
            "cost": advice.cost.runs,
            # Any other verdict leaves the baseline, whose losses are with the peers'.
            "losses": self.retrainer.losses(plain.exported(advice)) if advice.verdict == "switch" else None,
        }


def main(arguments):
    parts = [word for word in arguments if word in ("race", "peers")] or ["peers", "race"]
    with tempfile.TemporaryDirectory() as os.environ["OPTADVISOR_HOME"]:
        for name in [word for word in arguments if word not in parts] or WORKLOADS:
            workload = Workload(name)
            for part in parts:
                (workload.measure_races if part == "race" else workload.measure_peers)()


if __name__ == "__main__":
    main(sys.argv[1:])
