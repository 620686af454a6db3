"""A plain training loop over a model file, as its author would write it. It shares no code with the race."""

import math
import runpy
import sys
from itertools import islice
from pathlib import Path

import torch


def load(path, *arguments):
    sys.path.insert(0, str(Path(path).parent))
    sys.argv = [str(path), *map(str, arguments)]
    return runpy.run_path(str(path))


def endless(names):
    while True:
        yield from names["train_dataloader"]()


def default_adamw(model, steps, lr=1e-3, weight_decay=0.01):
    optimizer = torch.optim.AdamW(model.parameters(), lr=lr, weight_decay=weight_decay)
    warmup = max(1, round(0.05 * steps))
    return optimizer, torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / warmup, (steps - step) / max(1, steps - warmup))
    )


def training(names, model, configure, batches, steps):
    """Yields the optimizer after each step."""
    optimizer, scheduler = configure(model, steps)
    for batch in islice(batches, steps):
        optimizer.zero_grad()
        names["compute_loss"](model, batch).backward()
        if "CLIP_GRAD_NORM" in names:
            torch.nn.utils.clip_grad_norm_(model.parameters(), names["CLIP_GRAD_NORM"])
        optimizer.step()
        scheduler.step()
        yield optimizer


def score(names, model, batches, seed=0):
    """Lower is better: the mean loss, or the file's own score or its negative. Infinite after a divergence."""
    with torch.no_grad(), torch.random.fork_rng():
        torch.manual_seed(seed)
        model.eval()
        if "evaluate" in names:
            value = float(names["evaluate"](model, batches)) * (-1 if names.get("MAXIMIZE") else 1)
        else:
            total = sum(names["compute_loss"](model, batch).item() * len(batch[0]) for batch in batches)
            value = total / sum(len(batch[0]) for batch in batches)
        model.train()
    return math.inf if math.isnan(value) else value


class Retrainer:
    """Trains on fresh seeds. Each seed's batches are drawn once, for all set-ups."""

    def __init__(self, names, seeds):
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        self.names, self.steps, self.seeds = names, names["STEPS"], seeds
        self.held_out = list(names["val_dataloader"]())
        self._batches = {}

    def batches(self, seed, steps):
        if len(self._batches.get(seed, ())) < steps:
            torch.manual_seed(seed + 1)
            self._batches[seed] = list(islice(endless(self.names), steps))
        return self._batches[seed]

    def start(self, configure, seed, steps):
        """A new model, and the steps that train it."""
        batches = self.batches(seed, steps)
        model = self.new_model(seed)
        return model, training(self.names, model, configure, batches, steps)

    def new_model(self, seed):
        torch.manual_seed(seed)
        return self.names["make_model"]()

    def models(self, configure, steps=None):
        for seed in self.seeds:
            model, run = self.start(configure, seed, steps or self.steps)
            for _ in run:
                pass
            yield model

    def losses(self, configure):
        return [score(self.names, model, self.held_out) for model in self.models(configure)]
