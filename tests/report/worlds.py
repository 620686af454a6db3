"""Seeded races in which a formula stands in for training. Each seed draws another user and another model."""

import math
import random
from dataclasses import dataclass

import numpy as np

from benchmarks.yardstick import replay
from optadvisor.guide.answers import Answers
from optadvisor.report.advice import Advice, advise
from optadvisor.request import Budget, Request
from optadvisor.search.journal import Lap
from optadvisor.session.verification import settings_of
from optadvisor.targets.profile import CurrentSetup
from optadvisor.targets.source import Source
from optadvisor.trials.observation import Observation
from optadvisor.trials.values import Outcome
from tests.search.simulated import PROFILE

NOTE = "2 tensors got no gradient in the first step, such as w."
UNTRAINED = 3.0
COSTS = {"muon": 2.4, "soap": 5.0}  # the time of a step, where others take 1


@dataclass
class Race:
    advice: Advice
    trials: list[Observation]


def race(seed):
    draw = random.Random(seed)
    steps, maximize = draw.choice([200, 400, 800]), draw.random() < 0.3
    own = CurrentSetup(
        name="AdamW",
        lr=draw.choice([3e-4, 4e-3, 0.01]),
        weight_decay=0.01,
        scheduler=None,
        state_size=2,
        function="",
        like="adamw",
    )
    profile = PROFILE.model_copy(
        update={
            "steps": steps,
            "steps_per_epoch": draw.choice([10, 100, 1000]),
            "current": draw.choice([own, None]),
            "own_score": maximize,
            "maximize": maximize,
            "batch_norm": draw.random() < 0.3,
            "notes": (NOTE,) * (draw.random() < 0.3),
            "lanes": 0,
        }
    )
    request = Request(
        source=Source(target="model.py"),
        budget=Budget(runs=[0.002, 0.3, 1, 3, 1, 6, 3][seed % 7]),
        priority=draw.choice(["balanced", "balanced", "speed", "stability"]),
        answers=draw.choice([Answers(), Answers(), Answers(regime="large-batch"), Answers(tuning="none")]),
        memory=draw.choice([None, None, 3_000_000]),
    )
    spread, learns = draw.choice([0, 0, 0.03, 0.2]), seed % 11 != 10
    overfitting = draw.choice([0, 0, 0.05])

    def outcome_of(trial):
        settings, nature = trial.settings, random.Random(f"{seed} {trial.settings.optimizer}")
        floor, best_lr, pace = (
            1 + spread * nature.random(),
            10 ** nature.uniform(-2.6, -1.6),
            nature.uniform(4, 20),
        )
        if trial.steps and nature.random() < 0.06 and not settings.is_baseline:
            return Outcome(status="failed", steps=0, reason="it raised ValueError")
        if trial.steps and settings.lr > 30 * best_lr:
            return Outcome(status="diverged", steps=2, losses=[UNTRAINED, math.nan])
        noise = np.random.default_rng([seed, abs(trial.seed)])
        loss = UNTRAINED
        if trial.steps and learns:
            epochs = trial.steps / profile.steps_per_epoch / trial.data_fraction
            loss = floor + 0.08 * math.log10(settings.lr / best_lr) ** 2 + 0.5 * (20 / trial.steps) ** 0.7
            loss += overfitting * epochs / (1 + settings.lr * settings.weight_decay * trial.steps)
            loss += noise.normal(0, 0.003)
        time = np.linspace(0, 1, trial.steps)
        losses = loss + (UNTRAINED - loss) * np.exp(-pace * time) + noise.normal(0, 0.01, trial.steps)
        cost = COSTS.get(settings.optimizer, 1)
        return Outcome(
            status="ok",
            steps=trial.steps,
            losses=losses.tolist(),
            held_out_loss=loss,
            score=-1 / loss if maximize else loss,
            other_scores={"score": 1 / loss, "perplexity": math.exp(loss)} if maximize else {},
            seconds=0.5 * cost * trial.steps,
            peak_bytes=round(1e6 * cost),
        )

    advice, journal = replay.replay(outcome_of, profile, request)
    if seed % 4 == 2 and advice.forecast:
        tried = settings_of((advice.challenger or advice).recommendation)
        journal.laps += (Lap(budget=None, priority=request.priority, verify=tried),)
        replay.race(outcome_of, profile, request, journal)
        advice = advise("replay", request, profile, journal.records(), journal.laps)
    return Race(advice, [seen for record in journal.records() for seen in record.observations])
