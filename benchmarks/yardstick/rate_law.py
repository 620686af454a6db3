"""Where a model's good rates are expected before any probe. Public sweeps give the trend with size."""

import csv
import json
import math
import os
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.yardstick import DRAWN
from benchmarks.yardstick.surfaces import surface
from optadvisor.catalog.cards import card
from optadvisor.forecast.analogues import PIVOT
from optadvisor.forecast.prior import looks_pretrained, model_size, rate_features

CARRY = 0.35  # from a public run's best rate to that of an eighth of it
PUBLIC_WEIGHT = 1  # each public table counts as this many workloads
DRAWN_WEIGHT = 0.1  # they are many, and all of about one size


@cache
def _public_rates():
    """(features, the log of the best rate over AdamW's card's, weight), for the runs as they were."""
    folder, start = Path(os.environ["OPTADVISOR_DATA"]), card("adamw").probe.start_lr
    with (folder / "marin-sweeps.csv").open() as file:
        marin = [row for row in csv.DictReader(file) if row["centre"] and row["optimizer"] == "adamw"]
    with (folder / "tinker-lora-sweeps.csv").open() as file:
        lora = {}
        for row in csv.DictReader(file):
            lora.setdefault((row["model"], row["rank"]), []).append(
                (float(row["test_nll"]), float(row["lr"]))
            )
    rows = []
    for row in marin:
        size = float(row["size"][:-1]) * {"m": 1e6, "b": 1e9}[row["size"][-1]]
        rate = json.loads(row["centre"])["learning_rate"]
        rows.append((rate_features(size, False, False), math.log(rate / start), PUBLIC_WEIGHT / len(marin)))
    # The table does not give its models' sizes, which lie around ten billion.
    lora_rate = np.mean([math.log(min(runs)[1] / start) for runs in lora.values()])
    return [*rows, (rate_features(1e10, True, True), lora_rate, PUBLIC_WEIGHT)]


def features(name):
    profile = surface(name).profile
    return rate_features(model_size(profile), looks_pretrained(profile), profile.adapters)


@cache
def rate_law(names):
    rows = [(features(name), surface(name).centre, DRAWN_WEIGHT if name in DRAWN else 1) for name in names]
    rows += [(known, rate - CARRY * PIVOT, weight) for known, rate, weight in _public_rates()]
    # No table has a large model fine-tuned whole. BERT's authors advise 2e-5 to 5e-5 (arXiv 1810.04805, A.3).
    bert = math.log(3e-5 / card("adamw").probe.start_lr) - CARRY * PIVOT
    known, rates, weights = map(
        np.array, zip(*rows, (rate_features(1.1e8, True, False), bert, 1), strict=True)
    )
    ridge = np.diag([1e-6, *[0.3] * (known.shape[1] - 1)])
    return tuple(np.linalg.solve(known.T * weights @ known + ridge, known.T * weights @ rates).round(3))
