"""What else people could do. Each peer ends in settings, which are then retrained as a race's are."""

import json
import logging
import math
import subprocess
import tempfile
import warnings

import optuna

from benchmarks.yardstick import model_file, replay, sweep
from optadvisor.request import Budget, Request
from optadvisor.targets.source import Source
from optadvisor.trials.values import Settings

RUNGS = (1, 3, 9, 27)
MOST_SHRINK = 24
DECAYED = ("adamw", "muon", "soap")


def settings_of(recommendation):
    return Settings(**{name: getattr(recommendation, name) for name in Settings.model_fields})


def prior(profile, optimizers=()):
    """Our advice on a budget that buys no probe."""

    def no_probe(trial):
        raise AssertionError(f"The budget bought {trial}.")

    request = Request(source=Source(target="prior"), budget=Budget(runs=1e-9), optimizers=optimizers)
    return settings_of(replay.replay(no_probe, profile, request)[0].recommendation)


def released(command, workload, runs, seed):
    """The advice of another install of optadvisor, such as the last release."""
    options = ["--budget", f"{runs}x", "--seed", str(seed), "--json"]
    printed = subprocess.check_output(
        [command, "recommend", model_file(workload), *options], stderr=subprocess.DEVNULL
    )
    return Settings(**{name: json.loads(printed)["recommendation"][name] for name in Settings.model_fields})


def hyperband(arena, seed, budgets):
    """Optuna's TPE with Hyperband, from our starting points: its best finished trial at each budget."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    steps = arena.profile.steps
    optimizers = list(dict.fromkeys(name for name, _ in sweep.GRIDS[arena.workload].setups))
    study = optuna.create_study(
        # At its default of ten random trials, TPE would not begin within these budgets.
        sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=len(optimizers)),
        pruner=optuna.pruners.HyperbandPruner(RUNGS[0], RUNGS[-1]),
        study_name=f"seed {seed}",  # it seeds the brackets
    )
    starts, favourite = {name: prior(arena.profile, (name,)) for name in optimizers}, prior(arena.profile)
    starts = {name: start for name, start in starts.items() if start.optimizer == name}
    for name in sorted(starts, key=lambda name: name != favourite.optimizer):
        study.enqueue_trial(_parameters(starts[name], steps))
    stops, spent, finished = [steps * rung // RUNGS[-1] for rung in RUNGS], 0, []
    while spent < max(budgets) * steps:
        trial = study.ask()
        settings = _suggest(trial, starts, steps)
        for rung, stop, score in zip(RUNGS, stops, arena.checkpoints(settings, seed, stops), strict=True):
            trial.report(score, rung)
            if stop == steps:
                finished.append((score, spent + stop, settings))
                study.tell(trial, score)
            elif trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        spent += stop
    return {
        runs: min((entry for entry in finished if entry[1] <= runs * steps), key=lambda entry: entry[0])[2]
        for runs in budgets
    }


def _parameters(settings, steps):
    lowest, *_, highest = sweep.rates(settings.optimizer)
    return {
        "optimizer": settings.optimizer,
        "rate": min(max(settings.lr, lowest), highest) / lowest,
        "log_shrink": math.log1p(min(settings.lr * settings.weight_decay * steps, MOST_SHRINK)),
    }


def _suggest(trial, starts, steps):
    """The optimizer, its rate and its decay. Its other settings are ours."""
    start = starts[trial.suggest_categorical("optimizer", list(starts))]
    lr = sweep.rate(start.optimizer, 0) * trial.suggest_float("rate", 1, 1.01 * sweep.RATE_STEP**7, log=True)
    if start.optimizer not in DECAYED:
        return start.changed(lr=lr)
    shrink = math.expm1(trial.suggest_float("log_shrink", 0, math.log1p(MOST_SHRINK)))
    return start.changed(lr=lr, weight_decay=shrink / (lr * steps))


def lr_find(retrainer):
    """The rate that Lightning's finder suggests for AdamW, at its default settings."""
    import lightning
    import torch

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model, self.lr = retrainer.new_model(0), 1e-3

        def training_step(self, batch):
            return retrainer.names["compute_loss"](self.model, batch)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), lr=self.lr)

    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        trainer = lightning.Trainer(
            default_root_dir=folder, logger=False, enable_progress_bar=False, max_epochs=-1
        )
        found = lightning.pytorch.tuner.Tuner(trainer).lr_find(
            Module(), retrainer.names["train_dataloader"]()
        )
    return found.suggestion() or 1e-3
