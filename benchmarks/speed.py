"""Probe speed, wall time beside peers, overhead, budgets and memory, through the command line. Use a quiet machine.

python -m benchmarks.speed [PART...] [--device cuda]

The parts are start, throughput, race and optuna, which are the default, and overhead, wall and memory.
"""

import argparse
import json
import os
import pty
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from statistics import fmean

import psutil
import torch

from benchmarks import plain
from benchmarks.yardstick import model_file, peers
from benchmarks.yardstick.arenas import Real
from optadvisor.slot import Slot, usable_cores
from optadvisor.store.runs import open_run
from optadvisor.targets.source import built_in_probes
from optadvisor.trials.values import Settings, Trial

SMALL_MODELS = ("housing_raw", "digits_autoencoder", "cifar_vae", "cifar_conv")
RACED_MODELS = ("housing_raw", "cifar_conv", "char_transformer", "shakespeare_words")
SEARCHED_MODELS = ("housing_raw", "digits_autoencoder")
SWEEP_GRADE = 0.9  # of the gap from the default's loss to that of the sweep's best
OUR_BUDGETS, OPTUNAS_BUDGETS = (0.1, 0.3, 1, 3, 10), (1, 2, 3, 5, 7, 10, 15, 20)
PLAIN_RUN = """
import sys, torch
from benchmarks import plain
torch.set_num_threads(1)
share, names = float(sys.argv[2]), plain.load(sys.argv[1])
model, steps = names["make_model"](), max(1, int(share * names["STEPS"]))
list(plain.training(names, model, plain.default_adamw, plain.endless(names), steps))
print(sum(weight.numel() for weight in model.parameters()))
"""
SYNTHETIC = """
import sys, torch
from torch import nn
STEPS = 300
class Rows(torch.utils.data.Dataset):
    def __len__(self): return int(sys.argv[1])
    def __getitem__(self, at):
        x = torch.arange(32.0).mul(at + 1).sin()
        return x, x[:8].sum(0, keepdim=True).abs()
def make_model(): return nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 1))
def train_dataloader(): return torch.utils.data.DataLoader(Rows(), 16, shuffle=True)
def compute_loss(model, batch): return nn.functional.mse_loss(model(batch[0]), batch[1])
"""


def recommend(*arguments):
    """The result, the whole process's seconds, and the peak memory of any one of its processes."""
    command = [sys.executable, "-m", "optadvisor", "recommend", "--json", *map(str, arguments)]
    with tempfile.TemporaryFile() as output:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            try:
                peak = max(peak, *(member.memory_info().rss for member in (process, *process.children())))
                process.wait(0.25)
            except psutil.Error:
                continue
        seconds = time.perf_counter() - started
        output.seek(0)
        return json.load(output), seconds, peak


def plain_rate(path, steps, *arguments, device="cpu"):
    """Steps a second of one thread of default AdamW, reading the model file's own loader."""
    torch.set_num_threads(1)
    names = plain.load(path, *arguments)
    model = names["make_model"]().to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    warm_up = max(2, steps // 10)
    for step, batch in zip(range(warm_up + steps), plain.endless(names), strict=False):
        if step == warm_up:
            started = time.perf_counter()
        optimizer.zero_grad()
        (loss := names["compute_loss"](model, [part.to(device) for part in batch])).backward()
        optimizer.step()
    loss.item()
    return steps / (time.perf_counter() - started)


def plain_run(path, share=1):
    """The seconds of a whole process that trains once on one thread, and the model's parameters."""
    started = time.perf_counter()
    parameters = int(subprocess.check_output([sys.executable, "-c", PLAIN_RUN, path, str(share)]).split()[-1])
    return time.perf_counter() - started, parameters


def probe_rates(path, device):
    """Steps a second: of a plain loop, of a whole `30x` process, and of that less its start-up."""
    theirs = plain_rate(path, 1_000, device=device)
    result, seconds, _ = recommend(path, "--budget", "30x", "--device", device)
    steps, loading = result["cost"]["steps"], open_run(result["run"]).laps[0].clock[0]
    return theirs, steps / seconds, steps / (seconds - loading)


def start(device):
    ours, theirs = pty.openpty()
    started, shown = time.perf_counter(), b""
    with subprocess.Popen(
        [sys.executable, "-m", "optadvisor"], stdin=theirs, stdout=theirs, stderr=theirs
    ) as app:
        while b"digits" not in shown:
            shown += os.read(ours, 65536)
        print(f"The walkthrough's first screen: {time.perf_counter() - started:.2f} s")
        app.kill()
    print(f"recommend digits: {recommend('digits', '--device', device)[1]:.1f} s")


def throughput(device):
    for name in SMALL_MODELS:
        theirs, ours, racing = probe_rates(model_file(name), device)
        print(
            f"{name}: {ours:.0f} steps/s against {theirs:.0f}: "
            f"{ours / theirs:.1f}x, {racing / theirs:.1f}x start-up aside"
        )


def race(device):
    for name in RACED_MODELS:
        theirs, parameters = plain_run(model_file(name))
        ours = recommend(model_file(name), "--budget", "3x", "--device", device)[1]
        print(
            f"{name} ({parameters:,} parameters): 3x in {ours:.1f} s, one run in {theirs:.1f}: {ours / theirs:.2f}"
        )


def optuna(device):
    """Optuna is taken to gain in full from every core, and to start as fast as a plain run does."""
    for name in SEARCHED_MODELS:
        arena = Real(name)

        @cache
        def loss(settings, arena=arena):
            return fmean(arena.scores(Settings.model_validate_json(settings), "default", None)["validation"])

        default, best = (loss(arena.anchors[anchor].model_dump_json()) for anchor in ("default", "best"))
        enough = default - SWEEP_GRADE * (default - best)
        for runs in OUR_BUDGETS:
            result, ours, _ = recommend(model_file(name), "--budget", f"{runs}x", "--device", device)
            advised = peers.settings_of(open_run(result["run"]).advice().recommendation)
            if we_arrive := loss(advised.model_dump_json()) <= enough:
                break
        started = time.perf_counter()
        picks = peers.hyperband(arena, 0, OPTUNAS_BUDGETS)
        a_run = (time.perf_counter() - started) / OPTUNAS_BUDGETS[-1] / usable_cores()
        needed = next((at for at, pick in picks.items() if loss(pick.model_dump_json()) <= enough), None)
        theirs = (
            plain_run(model_file(name), 0)[0] + max(needed or OPTUNAS_BUDGETS[-1], usable_cores()) * a_run
        )
        print(
            f"{name}: ours {'at' if we_arrive else 'not by'} {runs}x, {ours:.1f} s; "
            f"Optuna {'at' if needed else 'not by'} {needed or OPTUNAS_BUDGETS[-1]}x, {theirs:.1f} s: "
            f"{theirs / ours:.1f} times sooner"
        )


def overhead(device):
    """One probe on ResNet-18, with its scoring and its copy of the model, beside as many plain steps."""
    from optadvisor.forecast.lineup import DEFAULT_BASELINE
    from optadvisor.search.cohorts import form_cohorts
    from optadvisor.targets.source import find_source
    from optadvisor.trials.inspection import inspect_workload
    from optadvisor.trials.loop import run_cohort

    data, steps = ("--data", f"{os.environ['OPTADVISOR_DATA']}/cifar10"), 48
    slot, source = Slot(device, lambda note: None), find_source("cifar10", data, steps=8 * steps)
    profile = inspect_workload(slot, source, 0)
    (cohort,) = form_cohorts(
        [Trial(settings=DEFAULT_BASELINE, steps=steps, seed=0)], profile, wide=False, folds=False
    )
    started = time.perf_counter()
    run_cohort(slot, source, 0, profile, cohort)
    ours = steps / (time.perf_counter() - started)
    theirs = plain_rate(built_in_probes()["cifar10"], steps // 2, *data, device=device)
    print(
        f"ResNet-18, a probe of 1/8 of the run: "
        f"{1000 / ours:.0f} ms a step against {1000 / theirs:.0f}: {theirs / ours - 1:+.1%}"
    )


def wall(device):
    for target, allowed in (("digits", 15), (model_file("char_transformer"), 30)):
        result, seconds, _ = recommend(target, "--budget", f"{allowed}s", "--device", device)
        print(
            f"{Path(target).stem}: {seconds:.1f} of {allowed} s, {result['cost']['runs']}x, {result['verdict']}"
        )


def memory(device):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "synthetic.py")).write_text(SYNTHETIC)
        for budget, examples in (("3x", 20_000), ("30x", 20_000), ("3x", 200_000)):
            _, _, peak = recommend(path, "--budget", budget, "--device", device, "--", examples)
            print(f"{budget}, {examples:,} examples: the largest process peaks at {peak / 2**20:.0f} MiB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, throughput, race, optuna, overhead, wall, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts)[:4])
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["OPTADVISOR_HOME"]:
        for name in options.parts:
            parts[name](options.device)
