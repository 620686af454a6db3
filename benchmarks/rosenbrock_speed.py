"""The whole Rosenbrock protocol, TPE included, against one `torch.optim` loop for each run.

    python -m benchmarks.rosenbrock_speed

The protocol runs as a user's command, from an empty store, on every core. The loop runs on one thread, as it
would in a script, and is timed on a sample of runs. Where torch lacks an optimizer, the mean time of the
survey's optimizers that it has stands in. Other flags, such as `--trials 50`, go to the command.
"""

import json
import os
import sys
import tempfile
import time
from contextlib import suppress
from statistics import fmean

import psutil
import torch

from optadvisor.catalog.cards import card
from optadvisor.catalog.priors import survey
from optadvisor.slot import usable_cores

SAMPLE_RUNS, SAMPLE_STEPS = 3, 1000
TARGET, GOAL, MOST_BYTES = 2_000, 10_000, 2e9


def loop_seconds_a_step(optimizer: str) -> float:
    """The quickest of the sampled runs, which favours the loop."""
    known, times = card(optimizer), []
    for _ in range(SAMPLE_RUNS):
        point = torch.tensor([-1.0, 1.5], requires_grad=True)
        stepper = getattr(torch.optim, known.torch_class)([point], lr=1e-4, **known.probe.settings)
        area, started = 0.0, time.perf_counter()
        for _ in range(SAMPLE_STEPS):
            stepper.zero_grad()
            x, y = point
            loss = (1 - x) ** 2 + 100 * (y - x**2) ** 2
            loss.backward()
            stepper.step()
            area += loss.item()
        times.append((time.perf_counter() - started) / SAMPLE_STEPS)
    return min(times)


def run_protocol(flags: list[str]) -> tuple[dict, float, int]:
    """The results, the wall time, and the peak of the resident memory of all its processes together."""
    command = [sys.executable, "-m", "optadvisor", "bench", "rosenbrock", "--json", *flags]
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile() as output:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=output, env=os.environ | {"OPTADVISOR_HOME": home})
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.1)
        seconds = time.perf_counter() - started
        if process.returncode:
            sys.exit(process.returncode)
        output.seek(0)
        return json.load(output), seconds, peak


def main() -> None:
    torch.set_num_threads(1)
    sampled = {name: loop_seconds_a_step(name) for name in survey().benchmarked if card(name).torch_class}
    found, seconds, peak = run_protocol(sys.argv[1:])
    # The final runs are made twice, the second time for the transfer, except at the largest b.
    tuning, final = found["trials"] * found["starts"], found["final_starts"]
    runs = [tuning + final * (1 if row["b"] == found["b"][-1] else 2) for row in found["results"]]
    paces = [sampled.get(row["optimizer"], fmean(sampled.values())) for row in found["results"]]
    loop = found["steps"] * sum(count * pace for count, pace in zip(runs, paces, strict=True))

    print(found["command"])
    print("torch.optim, µs a step:", ", ".join(f"{name} {1e6 * pace:.0f}" for name, pace in sampled.items()))
    print(
        f"{sum(runs):,} runs: {loop / 3600:,.1f} h as loops, {seconds:.1f} s here on {usable_cores()} cores"
    )
    print(f"speed-up {loop / seconds:,.0f} (target {TARGET:,}, goal {GOAL:,})")
    print(f"peak memory {peak / 1e9:.2f} GB (target under {MOST_BYTES / 1e9:g})")


if __name__ == "__main__":
    main()
