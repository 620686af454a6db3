"""What `optadvisor diagnose` takes on a long log: `python benchmarks/diagnose_speed.py [ROWS]`.

Each format is measured from the command's start to its end, by its CPU time and its peak memory.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

CHUNK = 100_000
CONSOLE_LINE = pl.format("Epoch {} | step {} | loss {} | lr {}", "epoch", "step", "loss", "lr")
WRITERS = {
    "log.csv": lambda log, file: log.write_csv(file, include_header=log["step"][0] == 0),
    "log.jsonl": lambda log, file: log.write_ndjson(file),
    "console.log": lambda log, file: log.select(CONSOLE_LINE).write_csv(file, include_header=False),
}


def write_log(path: Path, rows: int) -> None:
    """In parts, as the command's peak memory starts from that of this process."""
    noise = np.random.default_rng(0)
    with path.open("wb") as file:
        for first in range(0, rows, CHUNK):
            step = np.arange(first, min(first + CHUNK, rows))
            losses = 0.5 + 2 * np.exp(-10 * step / rows) + noise.normal(0, 0.05, len(step))
            cells = {"step": step, "epoch": step // 5000, "loss": losses, "lr": 1e-3 * (1 - step / rows)}
            WRITERS[path.name](pl.DataFrame(cells), file)


def measure(path: Path, rows: int) -> str:
    command = subprocess.Popen([sys.executable, "-m", "optadvisor", "diagnose", path], stdout=subprocess.PIPE)
    out = command.stdout.read()
    used = os.wait4(command.pid, 0)[2]
    assert b"asymptotic" in out and f"{rows:,} points".encode() in out
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{used.ru_utime + used.ru_stime:5.1f} CPU-seconds, {peak / 1e6:5,.0f} MB at most"


def main(rows: int = 1_000_000) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in WRITERS:
            write_log(path := Path(folder) / name, rows)
            print(f"{name:12} {path.stat().st_size / 1e6:4.0f} MB: {measure(path, rows)}")
            path.unlink()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
