"""Where a workload's races run and their picks are scored: by real training, or on its stored sweep."""

from functools import partial

import optadvisor
from benchmarks import plain
from benchmarks.yardstick import costs, model_file, replay, sweep
from optadvisor.api import CONSTANTS, FUNCTIONS
from optadvisor.request import Budget, Request
from optadvisor.targets.model_file.workload import SCORING_SEED
from optadvisor.targets.source import Source
from optadvisor.trials.candidate import build_candidate
from optadvisor.trials.values import Trial

FRESH_SEEDS = (9001, 9011)
LONG_RUN = 25_000  # steps, from which one fresh seed must do
BASELINES = ("default", "decent", "best")


def anchors(workload):
    """The three baselines, and AdamW's best. A decent AdamW is one step of the grid under its best rate."""
    steps = sweep.read_profile(workload).steps
    rows = sorted((row for row in sweep.read_table(workload) if row["length"] == 1), key=lambda r: r["score"])
    points = [(row["optimizer"], row["shrink"], row["lr"]) for row in rows]
    best_rate = next(lr for *setup, lr in points if setup == ["adamw", 0])
    chosen = {
        "default": ("adamw", 0, 1e-3),
        "decent": ("adamw", 0, float(f"{best_rate / sweep.RATE_STEP:.3g}")),
        "best": points[0],
        "best adamw": next(point for point in points if point[0] == "adamw"),
    }
    return {name: sweep.grid_settings(*point, steps) for name, point in chosen.items()}


class Real:
    folder = "races"

    def __init__(self, workload):
        self.workload, self.anchors = workload, anchors(workload)
        self.profile, self.names = sweep.read_profile(workload), plain.load(model_file(workload))
        self.retrainer = plain.Retrainer(
            self.names, FRESH_SEEDS[: 1 if self.profile.steps >= LONG_RUN else 2]
        )
        self._splits = {"validation": self.retrainer.held_out, "test": list(self.names["test_dataloader"]())}

    def configure(self, settings, baseline):
        """The two AdamW baselines are torch's own, as a user's would be."""
        if settings.is_baseline:
            settings = self.anchors[baseline].changed(**settings.hyperparameters)
            if baseline in ("default", "decent"):
                return partial(plain.default_adamw, lr=settings.lr, weight_decay=settings.weight_decay)
        return partial(build_candidate, settings, self.profile)

    def race(self, runs, seed, baseline, own):
        names = {name: self.names[name] for name in (*FUNCTIONS, *CONSTANTS, "STEPS") if name in self.names}
        if baseline != "default":
            configure = self.configure(own, baseline)
            names["configure_optimizers"] = lambda model, steps: configure(model, steps)
        return optadvisor.recommend(**names, budget=f"{runs}x", seed=seed, progress=False)

    def scores(self, settings, baseline, steps):
        models = list(self.retrainer.models(self.configure(settings, baseline), steps))
        return {split: [self._score(model, split) for model in models] for split in self._splits}

    def _score(self, model, split):
        # The race's seed, so that a stochastic loss is the very one that was forecast.
        return float(f"{plain.score(self.names, model, self._splits[split], SCORING_SEED):.5g}")

    def checkpoints(self, settings, seed, stops):
        """Yields the validation score at each stop of one full run."""
        model, run = self.retrainer.start(self.configure(settings, None), seed, self.profile.steps)
        for step, optimizer in enumerate(run, 1):
            if step in stops:
                getattr(optimizer, "eval", lambda: None)()
                yield self._score(model, "validation")
                getattr(optimizer, "train", lambda: None)()

    def step_costs(self, all_settings, baseline):
        return costs.step_costs(self.retrainer, [self.configure(some, baseline) for some in all_settings])


class Replayed:
    """A sweep has one split, so here the validation score stands in for the test score."""

    folder = "replays"

    def __init__(self, workload):
        self.workload, self.anchors, self._tables = workload, anchors(workload), replay.tables(workload)
        self.profile = self._tables.profile

    def _user(self, baseline):
        is_own = baseline in self.anchors and baseline != "default"
        return self._tables.with_baseline(self.anchors[baseline]) if is_own else self._tables

    def race(self, runs, seed, baseline, own):
        user = self._user(baseline)
        request = Request(source=Source(target=self.workload), budget=Budget(runs=runs), seed=seed)
        return replay.replay(user.outcome, user.profile, request)[0]

    def scores(self, settings, baseline, steps):
        user = self._user(baseline)
        noisy = [user.outcome(Trial(settings=settings, steps=steps, seed=seed)).score for seed in FRESH_SEEDS]
        return {"validation": noisy, "test": [user.score(settings, steps)]}

    def checkpoints(self, settings, seed, stops):
        """A finished shorter run stands in for each stop, which tells more than a real checkpoint does."""
        for steps in stops:
            yield self._tables.outcome(Trial(settings=settings, steps=steps, seed=seed)).score
