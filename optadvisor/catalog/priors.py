"""What is known of each optimizer before any probe: our Rosenbrock results, and the survey's claims."""

import json
import math
import tomllib
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from statistics import fmean
from typing import Any

from optadvisor.record import Record
from optadvisor.wording import listed

UNREST = {"asymptotic": 0.0, "start-dependent": 0.5}  # any other behaviour counts as 1


class Prior(Record):
    """Penalties from 0, the best, to 1. They are ranks, so that the 0.5 of a missing prior is neutral."""

    auc: float = 0.5
    behavior: float = 0.5
    robustness: float = 0.5
    summary: str  # one sentence, which names its sources


class Survey(Record):
    """The survey's own claims."""

    benchmarked: tuple[str, ...]
    portrayed: tuple[str, ...]
    robust: tuple[str, ...]
    sensitive: tuple[str, ...]
    behavior: dict[str, dict[float, str]]  # by optimizer and b

    def label(self, optimizer: str, b: float) -> str | None:
        return self.behavior.get(optimizer, {}).get(b)


@cache
def survey() -> Survey:
    return Survey(**tomllib.loads(_knowledge("survey.toml")))


def prior(optimizer: str) -> Prior | None:
    return _priors().get(optimizer)


@cache
def _priors() -> dict[str, Prior]:
    table = json.loads(_knowledge("rosenbrock-text.json"))
    rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in table["results"]:
        if row["optimizer"] not in table["fallbacks"]:
            rows[row["optimizer"]].append(row)
    robust = {entry["optimizer"]: entry for entry in table["robustness"] if entry["optimizer"] in rows}

    area = _ranks({name: fmean(math.log(row["auc"] or math.inf) for row in rows[name]) for name in rows})
    unrest = _ranks({name: fmean(map(_unrest, rows[name])) for name in rows})
    transfer = _ranks({name: robust[name]["transfer_ratio"] or math.inf for name in rows})
    spread = _ranks({name: robust[name]["lr_spread"] for name in rows})
    return {
        name: Prior(
            auc=area[name],
            behavior=unrest[name],
            robustness=(transfer[name] + spread[name]) / 2,
            summary=_summary(name, 1 + round(area[name] * (len(rows) - 1)), len(rows), rows[name]),
        )
        for name in rows
    }


def _unrest(row: Mapping[str, Any]) -> float:
    # AUC leaves diverged runs out, and a few do not change the class, so they are counted here.
    return max(UNREST.get(row["behavior"], 1), UNREST["start-dependent"] if row["diverged"] else 0)


def _ranks(values: Mapping[str, float]) -> dict[str, float]:
    """The share of the others that do better, with a tie counted as half."""
    return {
        name: fmean((other < value) + (other == value) / 2 for peer, other in values.items() if peer != name)
        for name, value in values.items()
    }


def _usual(behaviors: list[str]) -> str:
    counts = Counter(behaviors)
    common = [name for name, count in counts.items() if count == max(counts.values())]
    return f"mostly {common[0]}" if len(common) == 1 < len(counts) else listed(common, "or")


def _summary(optimizer: str, place: int, among: int, rows: list[dict[str, Any]]) -> str:
    found = _usual([row["behavior"] for row in rows])
    labels = list(survey().behavior.get(optimizer, {}).values())
    claim = f"; the survey calls it {_usual(labels)}" if labels else ""
    return f"On Rosenbrock's valley we rank it {place} of {among} by AUC and find it {found}{claim}."


def _knowledge(name: str) -> str:
    return (files("optadvisor.knowledge") / name).read_text(encoding="utf-8")
