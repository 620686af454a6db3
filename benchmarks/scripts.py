"""A script's race against the same job's race as a model file, in the plain loop.

python -m benchmarks.scripts [--budget 3x] [--repeats 1]

Both forms share one definition of the model, the data and the set-up. Exits with 1 if a script takes more
than 1.5 times as long.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.speed import recommend

MOST_RATIO = 1.5
SHARED = """\
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

EPOCHS, STEPS = {epochs}, {epochs} * 100
torch.manual_seed(0)
x = torch.randn(7400, 3, 8, 8)
y = (x.flatten(1) @ torch.randn(192, 10)).argmax(1)
train = DataLoader(TensorDataset(x[:6400], y[:6400]), 64, shuffle=True)
val = DataLoader(TensorDataset(x[6400:], y[6400:]), 250)

def build():
    model = nn.Sequential({layers})
    model.unused = nn.Parameter(torch.zeros(1))  # with no gradient, which keeps a race in the plain loop
    return model

def set_up(model, steps):
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    return optimizer, torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
"""
MODEL_FILE = """
make_model, configure_optimizers = build, set_up
train_dataloader, val_dataloader = lambda: train, lambda: val

def compute_loss(model, batch):
    return cross_entropy(model(batch[0]), batch[1])
"""
SCRIPT = """
model = build()
optimizer, scheduler = set_up(model, STEPS)
for epoch in range(EPOCHS):
    model.train()
    for inputs, labels in train:
        optimizer.zero_grad()
        cross_entropy(model(inputs), labels).backward()
        optimizer.step()
        scheduler.step()
    model.eval()
    with torch.no_grad():
        print("val loss", sum(cross_entropy(model(a), b).item() for a, b in val) / len(val))
    torch.save(model.state_dict(), "last.pt")
"""
JOBS = {
    "perceptron": (
        20,
        "nn.Flatten(), nn.Linear(192, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)",
    ),
    "convolutions": (
        8,
        "nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 3), nn.ReLU(), nn.Flatten(), "
        "nn.Linear(512, 10)",
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="3x")
    parser.add_argument("--repeats", type=int, default=1)
    options, ratios = parser.parse_args(), []
    print("| Job | Model file | Script | Ratio | Probe steps, each |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OPTADVISOR_HOME"] = folder
        for name, (epochs, layers) in JOBS.items():
            seconds, steps = [], []
            for form, ending in (("model", MODEL_FILE), ("train", SCRIPT)):
                (path := Path(folder, f"{form}.py")).write_text(
                    SHARED.format(epochs=epochs, layers=layers) + ending
                )
                flags = (path, "--epochs", epochs, "--budget", options.budget)
                races = [recommend(*flags) for _ in range(options.repeats)]
                assert races[0][0]["profile"]["lanes"] == 0, "The model file ran in lanes."
                seconds.append(median(race[1] for race in races))
                steps.append(races[0][0]["cost"]["steps"])
            ratios.append(seconds[1] / seconds[0])
            times = f"{seconds[0]:.1f} s | {seconds[1]:.1f} s | {ratios[-1]:.2f}"
            print(f"| {name} | {times} | {steps[0]:,} and {steps[1]:,} |", flush=True)
    sys.exit(max(ratios) > MOST_RATIO)


if __name__ == "__main__":
    main()
