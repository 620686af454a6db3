"""A plain training loop over a model file, as its author would write it. It shares no code with the race."""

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
    warmup = round(0.05 * steps)
    return optimizer, torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / warmup, (steps - step) / (steps - warmup))
    )


def training(names, model, configure, batches, steps):
    """Yields after each step."""
    optimizer, scheduler = configure(model, steps)
    for step, batch in enumerate(islice(batches, steps), 1):
        optimizer.zero_grad()
        names["compute_loss"](model, batch).backward()
        optimizer.step()
        scheduler.step()
        yield step


def held_out_loss(names, model, batches):
    """Infinite for a run that diverged."""
    with torch.no_grad(), torch.random.fork_rng():
        torch.manual_seed(0)
        model.eval()
        total = sum(names["compute_loss"](model, batch).item() * len(batch[0]) for batch in batches)
        model.train()
    return total / sum(len(batch[0]) for batch in batches) if total == total else float("inf")


class Retrainer:
    """Trains at full length on fresh seeds. Each seed's batches are drawn once, for all set-ups."""

    def __init__(self, names, seeds):
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        self.names, self.steps, self.seeds = names, names["STEPS"], seeds
        self.held_out = list(names["val_dataloader"]())
        self._batches = {}

    def batches(self, seed):
        if seed not in self._batches:
            torch.manual_seed(seed + 1)
            self._batches[seed] = list(islice(endless(self.names), self.steps))
        return self._batches[seed]

    def new_model(self, seed):
        torch.manual_seed(seed)
        return self.names["make_model"]()

    def losses(self, configure):
        scores = []
        for seed in self.seeds:
            batches, model = self.batches(seed), self.new_model(seed)
            for _ in training(self.names, model, configure, batches, self.steps):
                pass
            scores.append(held_out_loss(self.names, model, self.held_out))
        return scores


def exported(advice):
    """The `configure_optimizers` of a result's exported module."""
    from optadvisor.report.files import export_text

    module = {}
    exec(export_text(advice, ".py"), module)
    return module["configure_optimizers"]
