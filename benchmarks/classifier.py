"""How often the behaviour classifier is right: `python benchmarks/classifier.py`.

The thresholds were set on the curves of tests/evidence/test_behavior.py, on Rosenbrock runs and on real runs
with seeds 1 and 2. The constructions here, and the default seed, played no part in that. Keep it so.
"""

import argparse
import itertools
import sys
from collections import Counter
from collections.abc import Iterator
from typing import get_args

import numpy as np
import torch
from scipy.signal import lfilter, sawtooth
from sklearn import datasets
from sklearn.preprocessing import scale

from optadvisor.evidence.behavior import Behavior, classify
from optadvisor.evidence.blocks import Floats

STEPS = 600
OPTIMIZERS = (
    lambda weights: torch.optim.AdamW(weights, lr=1e-3),
    lambda weights: torch.optim.SGD(weights, lr=1e-2, momentum=0.9),
    lambda weights: torch.optim.RMSprop(weights, lr=5e-4),
    lambda weights: torch.optim.Adagrad(weights, lr=2e-2),
)


def descent(shape: int, time: Floats) -> Floats:
    """From 1 towards 0, about half-way down at time 1."""
    return [
        np.exp(-0.7 * time**0.7),
        1 / (1 + time**2),
        0.7 * np.exp(-time) + 0.3 * np.exp(-time / 3),
        1 - np.tanh(0.55 * time),
    ][shape]


def noise(kind: int, clean: Floats, random: np.random.Generator) -> Floats:
    """Of about unit size."""
    size = len(clean)
    return [
        np.zeros(size),
        random.laplace(size=size) / 1.4,
        (random.gamma(2, size=size) - 2) / 1.4,
        random.uniform(-1.7, 1.7, size) * (0.5 + np.clip(clean, 0, 1)),
        lfilter([0.87], [1, -0.5], random.normal(size=size)),
    ][kind]


def constructed(behavior: Behavior, random: np.random.Generator) -> list[Floats]:
    length = int(10 ** random.uniform(2, 3.7))
    step = np.arange(length)
    shape, kind, variant = random.integers(4), random.integers(5), random.integers(2)
    half_way, loudness = length * random.uniform(0.02, 0.1), 10 ** random.uniform(-3, -1.4)
    period = 10 ** random.uniform(0.4, np.log10(length / 10))
    seeds = random.choice([3, 5, 12] if behavior == "start-dependent" else [1, 1, 3, 8])
    curves = []
    for seed in range(seeds):
        clean = descent(shape, step / (half_way * random.uniform(0.9, 1.1)))
        if behavior == "start-dependent":
            place = seed / (seeds - 1)
            clean = (
                0.6 * place + (1 - 0.6 * place) * clean
                if variant
                else descent(shape, step / (length * 0.02 * 10**place))
            )
        elif behavior == "oscillating":
            phase = 2 * np.pi * step / period + random.uniform(0, 7)
            wave = sawtooth(phase, 0.5) if variant else np.sin(phase + 0.5 * np.sin(phase / 9))
            clean = clean + max(4 * loudness, 0.06) * (1 + wave)
        elif behavior == "mixed":
            for onset in random.integers(length * 0.35, length * 0.85, random.integers(1, 4)):
                since = (step - onset) / max(length / 80, 3)
                burst = np.exp(-(since**2)) if variant else (since >= 0) / (1 + np.abs(since)) ** 2
                clean = clean + random.uniform(0.7, 3) * burst
        elif behavior == "diverged":
            since = np.maximum(step / length - random.uniform(0.3, 0.8), 0)
            clean = np.where(since > 0.1, np.nan, clean) if variant else clean + (12 * since) ** 3
        elif behavior == "stalled":
            clean = np.ones(length)
        curves.append(clean + loudness * noise(kind, np.nan_to_num(clean), random))
    factor = 10 ** random.uniform(-6, 6)
    shift = factor * random.uniform(-100, 100)
    return [factor * curve + shift for curve in curves]


def healthy_runs(seed: int) -> Iterator[tuple[str, list[Floats]]]:
    """Small nets at cautious, constant rates. The curves of one group saw the same batches."""
    torch.set_num_threads(1)
    sets = (datasets.load_digits, datasets.load_breast_cancer, datasets.load_diabetes)
    for load, batch_size, shuffled in itertools.product(sets, (4, 16, 64), (True, False)):
        features, targets = load(return_X_y=True)
        inputs = torch.tensor(scale(features), dtype=torch.float32)
        if load is datasets.load_diabetes:
            targets, outputs, loss_of = torch.tensor(scale(targets)).float()[:, None], 1, torch.nn.MSELoss()
        else:
            targets, outputs, loss_of = torch.tensor(targets), targets.max() + 1, torch.nn.CrossEntropyLoss()
        torch.manual_seed(seed)
        order, batches = torch.randperm(len(inputs)), []
        while len(batches) < STEPS:
            batches += (torch.randperm(len(inputs)) if shuffled else order).split(batch_size)
        curves = []
        for make_optimizer in OPTIMIZERS:
            torch.manual_seed(seed)
            model = torch.nn.Sequential(
                torch.nn.Linear(inputs.shape[1], 32), torch.nn.ReLU(), torch.nn.Linear(32, outputs)
            )
            optimizer, losses = make_optimizer(model.parameters()), []
            for batch in batches[:STEPS]:
                optimizer.zero_grad()
                loss = loss_of(model(inputs[batch]), targets[batch])
                loss.backward()
                optimizer.step()
                losses.append(loss.item())
            curves.append(np.array(losses))
        yield f"{load.__name__} {batch_size} {'shuffled' if shuffled else 'fixed order'}", curves


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--cases", type=int, default=300, help="constructed cases a class")
    arguments = parser.parse_args()

    random, right = np.random.default_rng(arguments.seed), []
    for behavior in get_args(Behavior):
        called = Counter(classify(constructed(behavior, random)).behavior for _ in range(arguments.cases))
        right.append(called[behavior] / arguments.cases)
        print(f"{behavior:16}{right[-1]:7.1%}  {dict(called.most_common())}")
    print(f"Constructed curves: {np.mean(right):.1%} right (target: at least 95%)")

    calls: dict[str, Counter[Behavior]] = {"alone": Counter(), "with peers": Counter()}
    for _, curves in healthy_runs(arguments.seed):
        for curve in curves:
            calls["alone"][classify([curve]).behavior] += 1
            calls["with peers"][
                classify([curve], [[peer for peer in curves if peer is not curve]]).behavior
            ] += 1
    shares = {way: called["oscillating"] / called.total() for way, called in calls.items()}
    for way, called in calls.items():
        print(f"Healthy runs, {way}: {shares[way]:.1%} oscillating (target: at most 5%)  {dict(called)}")
    return int(np.mean(right) < 0.95 or max(shares.values()) > 0.05)


if __name__ == "__main__":
    sys.exit(main())
