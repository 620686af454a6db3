"""With budget to spare, Optuna's TPE searches the finalists' other hyperparameters and their schedule."""

import math
from collections.abc import Sequence
from typing import Any

import optuna

from optadvisor.catalog.cards import SearchRange, card
from optadvisor.forecast.carry import can_restrain, rounded, to_probe
from optadvisor.search.moves import Search, moved
from optadvisor.trials.observation import Fidelity
from optadvisor.trials.values import Schedule, Settings
from optadvisor.verdict.standings import at

ROUND = 16
MOST_ROUNDS = 60
RATE_REACH, DECAY_REACH = 2.0, 3.0
WARM_UPS = (0.05, 0.2)


def refine(search: Search, optimizers: Sequence[str], fidelity: Fidelity) -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    centres = {
        name: to_probe(search.best_guess(name, fidelity), fidelity, search.real_steps) for name in optimizers
    }
    sampler = optuna.samplers.TPESampler(
        seed=search.request.seed, n_startup_trials=ROUND // 2, constant_liar=True
    )
    study = optuna.create_study(sampler=sampler)
    for _ in range(MOST_ROUNDS):
        asked = [study.ask() for _ in range(ROUND)]
        wanted = [
            _suggest(trial, centres[trial.suggest_categorical("optimizer", optimizers)]) for trial in asked
        ]
        if not search.run("Refining the finalists", wanted, fidelity):
            return
        tried = at(search.seen, fidelity)
        for trial, settings in zip(asked, wanted, strict=True):
            study.tell(trial, next((seen.merit for seen in tried if seen.settings == settings), math.inf))


def _suggest(trial: optuna.Trial, centre: Settings) -> Settings:
    name, known = centre.optimizer, card(centre.optimizer)
    settings = moved(centre, trial.suggest_float(f"{name} rate", 1 / RATE_REACH, RATE_REACH, log=True))
    if can_restrain(name):
        reach = DECAY_REACH if centre.weight_decay > 0.05 else DECAY_REACH**2
        settings = rounded(
            settings, decay_factor=trial.suggest_float(f"{name} decay", 1 / DECAY_REACH, reach, log=True)
        )
    for argument, hyperparameter in known.hyperparameters.items():
        if argument in ("lr", "weight_decay") or argument in known.probe.run_length:
            continue
        for extent in hyperparameter.search:
            value: Any = _draw(trial, f"{name} {argument} {extent.index}", extent)
            if extent.index is not None:
                elements = list(settings.hyperparameters.get(argument, hyperparameter.default))
                value = [*elements[: extent.index], value, *elements[extent.index + 1 :]]
            settings = settings.changed(**{argument: value})
    if known.capabilities.needs_no_schedule:
        return settings
    return settings.model_copy(
        update={"schedule": Schedule(warmup=trial.suggest_categorical("warm-up", WARM_UPS))}
    )


def _draw(trial: optuna.Trial, name: str, extent: SearchRange) -> float:
    if extent.scale == "one-minus-log":
        return round(
            1 - float(f"{trial.suggest_float(name, 1 - extent.high, 1 - extent.low, log=True):.1g}"), 8
        )
    return float(f"{trial.suggest_float(name, extent.low, extent.high, log=extent.scale == 'log'):.2g}")
