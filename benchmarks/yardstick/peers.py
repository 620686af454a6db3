"""What people do today. Each peer ends in settings, which are then retrained as an export is."""

import logging
import tempfile
import warnings

import optuna

from benchmarks import plain
from benchmarks.yardstick import DEVELOPMENT, sweep
from optadvisor import optim
from optadvisor.catalog.cards import card
from optadvisor.optim.groups import groups_by_name
from optadvisor.optim.schedule import WarmupSchedule
from optadvisor.trials import recipe

CHECKS_A_RUN = 27


def configure_for(settings, profile):
    def configure(model, steps):
        groups = groups_by_name(model, recipe.group_options(settings, profile))
        optimizer = getattr(optim, card(settings.optimizer).class_name)(
            groups, **recipe.arguments(settings, steps)
        )
        return optimizer, WarmupSchedule(optimizer, steps, settings.schedule.warmup, settings.schedule.shape)

    return configure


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


def hyperband(retrainer, profile, budgets):
    """Optuna's TPE with Hyperband over the sweep's space: its best finished trial at each budget."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    pruner = optuna.pruners.HyperbandPruner(min_resource=1, max_resource=CHECKS_A_RUN)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0), pruner=pruner, study_name="peer")
    steps, spent, finished = retrainer.steps, 0, []
    while spent < max(budgets) * steps:
        trial = study.ask()
        optimizer, shrink = sweep.SETUPS[trial.suggest_categorical("setup", list(range(len(sweep.SETUPS))))]
        lowest, *_, highest = sweep.rates(optimizer)
        point = (optimizer, shrink, lowest * trial.suggest_float("rate", 1, highest / lowest, log=True))
        batches, model = retrainer.batches(0), retrainer.new_model(0)
        for step in plain.training(
            retrainer.names, model, configure_for(sweep.grid_settings(*point, steps), profile), batches, steps
        ):
            spent += 1
            if step == steps:
                finished.append(
                    (plain.held_out_loss(retrainer.names, model, retrainer.held_out), spent, point)
                )
                study.tell(trial, finished[-1][0])
            elif step in [steps * rung // CHECKS_A_RUN for rung in (1, 3, 9)]:
                trial.report(
                    plain.held_out_loss(retrainer.names, model, retrainer.held_out[:32]),
                    round(step * CHECKS_A_RUN / steps),
                )
                if trial.should_prune():
                    study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                    break
    return {str(runs): min(entry for entry in finished if entry[1] <= runs * steps)[2] for runs in budgets}


def full_runs(workload):
    return {
        (r["optimizer"], r["shrink"], r["lr"]): r["score"]
        for r in sweep.read_table(workload)
        if r["length"] == 1
    }


def fixed_list(workload, runs):
    """The best of a list of settings, chosen greedily for the gap closed on the other development workloads."""
    gaps = []
    for scores in (full_runs(other) for other in DEVELOPMENT if other != workload):
        default, best = scores["adamw", 0, 1e-3], min(scores.values())
        gaps.append({point: max(-1, (default - score) / (default - best)) for point, score in scores.items()})
    chosen = []
    for _ in range(runs):
        others = [point for point in gaps[0] if point not in chosen]
        # Once every workload is served, ties go to what is good on all of them.
        chosen.append(
            max(others, key=lambda new: sum(max(g[p] for p in [*chosen, new]) + g[new] / 100 for g in gaps))
        )
    return min(chosen, key=full_runs(workload).get)
