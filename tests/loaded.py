"""A model file loaded in the test's own process, with short ways to train on it."""

from itertools import islice

from optadvisor.catalog.cards import card
from optadvisor.slot import Slot
from optadvisor.targets.model_file.workload import close_workload, open_workload
from optadvisor.targets.source import find_source
from optadvisor.trials.inspection import inspect_workload
from optadvisor.trials.loop import run_cohort
from optadvisor.trials.values import Cohort, Settings, Trial

SLOT = Slot("cpu", lambda note: None)


def trial(optimizer="adamw", lr=1e-2, steps=12, seed=0, data_fraction=1.0, **hyperparameters):
    probe = {} if optimizer == "current" else card(optimizer).probe.settings
    settings = Settings(optimizer=optimizer, hyperparameters={"lr": lr, **probe, **hyperparameters})
    return Trial(settings=settings, steps=steps, seed=seed, data_fraction=data_fraction)


class Loaded:
    def __init__(self, path, **options):
        close_workload()
        self.source = find_source(path, **options)
        self.profile = inspect_workload(SLOT, self.source, 0)
        self.workload = open_workload(self.source, 0, SLOT.device)
        self.names = self.workload.definition.compute_loss.__globals__

    def train(self, *trials, lanes=False, folds=False):
        cohort = Cohort(trials=trials or (trial(),), lanes=lanes, held_out_batches=8, folds=folds)
        return run_cohort(SLOT, self.source, 0, self.profile, cohort)

    def batches(self, count, fraction=1.0, seed=0):
        return list(islice(self.workload.streams.batches(fraction, seed), count))

    def role(self, name):
        return next(group.role for group in self.profile.groups if name in group.names)
