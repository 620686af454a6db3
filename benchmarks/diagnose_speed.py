"""How long `optadvisor diagnose` takes on a million rows: `python benchmarks/diagnose_speed.py`.

Each format is timed from the command's start to its end, beside a plain-Python parse of the same file.
"""

import csv
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

ROWS = 1_000_000
TARGET_SECONDS = 5


def plain_parse(path: Path) -> list[float]:
    with path.open() as file:
        rows = csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file)
        return [float(row["loss"]) for row in rows]


def diagnose(path: Path) -> None:
    ended = subprocess.run(
        [sys.executable, "-m", "optadvisor", "diagnose", path], capture_output=True, check=True
    )
    assert b"asymptotic" in ended.stdout and f"{ROWS:,} points".encode() in ended.stdout


def seconds(work: Callable[[Path], object], path: Path) -> float:
    start = time.perf_counter()
    work(path)
    return time.perf_counter() - start


def main() -> int:
    step = np.arange(ROWS)
    losses = 0.5 + 2 * np.exp(-step / 1e5) + np.random.default_rng(0).normal(0, 0.05, ROWS)
    log = pl.DataFrame({"step": step, "epoch": step // 5000, "loss": losses, "lr": 1e-3 * (1 - step / ROWS)})
    slowest = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for name, write in (("log.csv", log.write_csv), ("log.jsonl", log.write_ndjson)):
            path = Path(folder) / name
            write(path)
            ours, plain = seconds(diagnose, path), seconds(plain_parse, path)
            print(
                f"{name:10} {ours:.1f} s (target: under {TARGET_SECONDS}), {ours / plain:.1f}x a plain parse"
            )
            slowest = max(slowest, ours)
    return int(slowest >= TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
