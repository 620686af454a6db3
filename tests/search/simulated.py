"""Races in which a formula stands in for training, so that a test can set what each optimizer does."""

import math
from dataclasses import dataclass

import numpy as np

from benchmarks.yardstick.replay import replay
from optadvisor.guide.answers import Answers
from optadvisor.request import Budget, Request
from optadvisor.targets.profile import Fingerprint, Group, Loop, Profile, Timing, Work
from optadvisor.targets.source import Source
from optadvisor.trials.values import Outcome

PROFILE = Profile(
    steps=3200,
    steps_per_epoch=1600,
    batch_size=64,
    parameters=20_000,
    groups=[
        Group(role="hidden", lr_scale=1, names=["w"], size=19_000),
        Group(role="vector", lr_scale=1, names=["b"], size=1_000),
    ],
    held_out="given",
    held_out_batches=64,
    smallest_fraction=0.01,
    own_score=False,
    maximize=False,
    sparse_gradients=False,
    batch_norm=False,
    full_batch=False,
    loop=Loop(),
    current=None,
    device="cpu",
    lanes=8,
    threads=1,
    work=Work(model=1e9, matrices=1e6),
    timing=Timing(load_seconds=0, step_seconds=0.001, held_out_batch_seconds=0.0003, memory_bytes=0),
    fingerprint=Fingerprint(code="", weights="", data=""),
    versions={},
)


@dataclass(frozen=True)
class Nature:
    score: float = 1.0  # at its best rate
    best_lr: float = 0.02  # in the real run
    sharpness: float = 0.1  # what a rate ten times off costs
    gain: float = 0.0  # what the score gains from a run e times as long
    pace: float = 12  # of the training loss's fall
    swing: float = 0.0
    diverges_from: float = math.inf
    overfits: float = 0.0  # what a run of all the epochs loses at a weak decay


def outcome(nature, trial):
    if not trial.steps:
        return Outcome(status="ok", steps=0, score=3.0)
    settings = trial.settings
    if settings.lr >= nature.diverges_from:
        return Outcome(status="diverged", steps=2, losses=[3.0, math.nan])
    share = trial.steps / PROFILE.steps
    score = nature.score + nature.sharpness * math.log10(settings.lr * share**0.4 / nature.best_lr) ** 2
    score -= nature.gain * math.log(share)
    score += (
        nature.overfits
        * (share / trial.data_fraction) ** 2
        / (1 + settings.lr * settings.weight_decay * trial.steps)
    )
    time = np.linspace(0, 1, trial.steps)
    losses = 1 + 2 * np.exp(-nature.pace * time) + nature.swing * np.sin(np.arange(trial.steps) / 2)
    losses += np.random.default_rng(trial.seed).normal(0, 0.01, trial.steps)
    return Outcome(status="ok", steps=trial.steps, losses=losses.tolist(), score=score, held_out_loss=score)


def race(natures, runs=3, profile=PROFILE, answers=None, others=Nature(score=1.5), **options):
    request = Request(
        source=Source(target="model.py"),
        budget=Budget(runs=runs),
        answers=Answers(**answers or {}),
        **options,
    )
    return replay(
        lambda trial: outcome(natures.get(trial.settings.optimizer, others), trial), profile, request
    )[0]
