"""Races in which a formula stands in for training, so that a test can set what each optimizer does."""

import math
from dataclasses import dataclass

import numpy as np

from benchmarks.yardstick.replay import DECAYING, replay
from optadvisor.guide.answers import Answers
from optadvisor.request import Budget, Request
from optadvisor.targets.profile import CurrentSetup, Fingerprint, Group, Loop, Profile, Timing, Work
from optadvisor.targets.source import Source
from optadvisor.trials.values import Outcome, Settings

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


UNTRAINED = 3.0


@dataclass(frozen=True)
class Nature:
    """Progress comes with the distance travelled, and the noise of the last steps grows with the rate.

    No law of the product's is built in: the best rate, and how it moves with the length, follow from those two.
    """

    score: float = 1.0  # that it would near in an endless run
    rate: float = 0.02  # near the best for the real run
    noisiness: float = 1.0  # the power of the rate that the noise grows with
    sharpness: float = 0.02  # what each of the two costs at that rate
    pace: float = 12  # of the training loss's fall
    swing: float = 0.0
    diverges_from: float = math.inf
    overfits: float = 0.0  # what a run of all the epochs loses at a weak decay
    noise: float = 0.001

    def expected(self, settings, steps=PROFILE.steps, data=1.0):
        rate, share = settings.lr / self.rate, steps / PROFILE.steps
        excess = self.sharpness * ((rate * share) ** -0.7 + rate**self.noisiness)
        forgetting = settings.lr * settings.weight_decay * data * PROFILE.steps
        excess += self.overfits * min(rate, 1) * (share / data) ** 2 / (1 + forgetting) + 0.0005 * forgetting
        return self.score + (UNTRAINED - self.score) * math.tanh(excess / (UNTRAINED - self.score or 1))

    def best(self):
        weak = (
            Settings(optimizer="adamw", hyperparameters={"lr": self.rate * 1.2**at}) for at in range(-20, 20)
        )
        return min(map(self.expected, weak))


def outcome(nature, trial):
    if not trial.steps:
        return Outcome(status="ok", steps=0, score=UNTRAINED)
    if trial.settings.lr >= nature.diverges_from:
        return Outcome(status="diverged", steps=2, losses=[UNTRAINED, math.nan])
    random = np.random.default_rng(trial.seed)
    score = nature.expected(trial.settings, trial.steps, trial.data_fraction) + random.normal(0, nature.noise)
    time = np.linspace(0, 1, trial.steps)
    losses = 1 + 2 * np.exp(-nature.pace * time) + nature.swing * np.sin(np.arange(trial.steps) / 2)
    losses += random.normal(0, 0.01, trial.steps)
    return Outcome(status="ok", steps=trial.steps, losses=losses.tolist(), score=score, held_out_loss=score)


def changed(**facts):
    return PROFILE.model_copy(update=facts)


def with_current(lr, like="adamw", **facts):
    """For a user with a decaying schedule."""
    own = CurrentSetup(
        name="AdamW",
        lr=lr,
        weight_decay=0,
        scheduler="LambdaLR",
        state_size=2,
        function="",
        like=like,
        curve=DECAYING,
    )
    return changed(current=own, **facts)


def request_for(runs=3, answers=None, **options):
    budget = runs if isinstance(runs, Budget) else Budget(runs=runs)
    return Request(
        source=Source(target="model.py"), budget=budget, answers=Answers(**answers or {}), **options
    )


def world(natures, others=Nature(score=1.5)):
    return lambda trial: outcome(natures.get(trial.settings.optimizer, others), trial)


def race(natures, runs=3, profile=PROFILE, answers=None, others=Nature(score=1.5), **options):
    return replay(world(natures, others), profile, request_for(runs, answers, **options))[0]


def entry(advice, optimizer):
    return next(candidate for candidate in advice.candidates if candidate.optimizer == optimizer)
