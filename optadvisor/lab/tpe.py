"""Optuna's TPE over the unit cube, asked for a batch of trials at a time.

Fitting the sampler costs more than a trial does here, so one fit serves a whole batch. Batches must then be
varied, or the search settles early. So a trial is the best of few draws, and two models take turns: one of
each axis alone, which recombines good trials, and a joint one, which follows ridges.
"""

import itertools
import warnings
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution

from optadvisor.evidence.blocks import Floats

BATCH = 25
DRAWS = 8


class _BatchSampler(optuna.samplers.TPESampler):
    """Keeps the winners among the draws that Optuna scores. It offers no public way to read them."""

    def __init__(self, joint: bool, seed: int) -> None:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            super().__init__(
                n_startup_trials=1,
                n_ei_candidates=BATCH * DRAWS,
                multivariate=joint,
                constant_liar=False,
                seed=seed,
            )
        self.winners: dict[str, Floats] = {}

    def _compute_acquisition_func(self, samples: dict[str, Floats], *estimators: Any) -> Floats:
        scores: Floats = super()._compute_acquisition_func(samples, *estimators)
        best = scores.reshape(-1, DRAWS).argmax(axis=1) + np.arange(0, len(scores), DRAWS)
        self.winners |= {name: draws[best] for name, draws in samples.items()}
        return scores


class Search:
    """Minimises. The first batch is random."""

    def __init__(self, dimensions: int, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._samplers = itertools.cycle([_BatchSampler(False, seed), _BatchSampler(True, seed ^ 1)])
        self._study = optuna.create_study()
        self._cube: dict[str, BaseDistribution] = {
            str(axis): FloatDistribution(0, 1) for axis in range(dimensions)
        }
        self._opening: Floats | None = np.random.default_rng(seed).random((BATCH, dimensions))

    def ask(self, count: int) -> Floats:
        """Up to `BATCH` points, one to a row."""
        if self._opening is not None:
            points, self._opening = self._opening, None
            return points[:count]
        sampler = self._study.sampler = next(self._samplers)
        # This trial only makes the sampler draw; a failed one is left out of later fits.
        self._study.tell(self._study.ask(self._cube), state=optuna.trial.TrialState.FAIL)
        return np.column_stack([sampler.winners[axis] for axis in self._cube])[:count]

    def tell(self, points: Floats, values: Floats) -> None:
        """A value that is not finite counts as the worst."""
        for point, value in zip(points.tolist(), np.where(np.isfinite(values), values, np.inf), strict=True):
            params = dict(zip(self._cube, point, strict=True))
            trial = optuna.trial.create_trial(params=params, distributions=self._cube, value=float(value))
            self._study.add_trial(trial)

    @property
    def best(self) -> Floats:
        params = self._study.best_params
        return np.array([params[axis] for axis in self._cube])
