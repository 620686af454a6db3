"""Check and time everything that depends on the device, and store what is found. It downloads nothing.

    python -m benchmarks.device [--device cuda]

The checks are tests/devices, run on the real device; with `--device cpu` they run on an imitated one, and only a few
rules are timed. The findings go to benchmarks/results/. It exits 1 if a check fails, whatever the timings.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import torch
from torch import nn

from benchmarks import optimizer_steps, speed
from benchmarks.yardstick import BENCHMARKS, model_file
from benchmarks.yardstick.results import RESULTS, commit
from optadvisor import optim
from optadvisor.catalog.cards import all_cards, card
from optadvisor.errors import InputError
from optadvisor.targets.devices import find_device
from tests.optim.test_bundles import Graph

MOST_LAUNCHES, LEAST_THROUGHPUT = 1.5, {"cpu": 4, "cuda": 30, "mps": 30}
CPU_RULES = ("adamw", "muon", "soap")
WIDTHS = {"cpu": 64, "cuda": 256, "mps": 256}  # of the transformer on which rules are timed


def run_checks(device):
    """Each test's name and fate."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "--tb=short",
            f"--junitxml={report}",
            "tests/devices",
        ]
        subprocess.run(
            command, cwd=BENCHMARKS.parent, env=os.environ | {"OPTADVISOR_TEST_DEVICE": device.type}
        )
        cases = ElementTree.parse(report).iter("testcase")
        return {case.get("name"): next((mark.tag for mark in case), "passed") for case in cases}


def launches(known, layers, device):
    model = nn.Sequential(*(nn.Linear(16, 16) for _ in range(layers))).to(device)
    optimizer = getattr(optim, known.class_name)(model.parameters(), **known.probe.settings, foreach=True)
    for weight in model.parameters():
        weight.grad = torch.randn_like(weight)
    for _ in range(2):
        optimizer.step()
    with Graph() as graph:  # which also refuses any wait on the device
        optimizer.step()
    return len(graph.calls)


def step_ratios(device):
    """Each rule's step over its oracle's."""
    cards = map(card, CPU_RULES) if device.type == "cpu" else all_cards().values()
    weights = [
        weight.detach().to(device)
        for weight in optimizer_steps.small_transformer(WIDTHS[device.type]).parameters()
    ]
    gradients = [[0.01 * torch.randn_like(weight) for weight in weights] for _ in range(2)]
    return {known.id: round(optimizer_steps.compare(known, weights, gradients)[2], 2) for known in cards}


def measure(device):
    torch.set_num_threads(1)
    checks = run_checks(device)
    growth = {
        name: launches(known, 12, device) / launches(known, 2, device) for name, known in all_cards().items()
    }
    plain, whole, racing = speed.probe_rates(model_file("digits_autoencoder"), str(device))
    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "torch": torch.__version__,
        "commit": commit(),
        "checks": checks,
        "launches at 12 layers over 2": growth,
        "step over the oracle's": step_ratios(device),
        "plain steps a second": round(plain),
        "probe steps over plain": round(whole / plain, 1),
        "probe steps over plain, start-up aside": round(racing / plain, 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="auto")
    try:
        device = find_device(parser.parse_args().device)
    except (InputError, RuntimeError) as error:
        parser.error(str(error))
    found = measure(device)
    path = RESULTS / f"device-{re.sub('[^a-z0-9]+', '-', found['device'].lower())}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(found, indent=1) + "\n")

    failed = [name for name, fate in found["checks"].items() if fate in ("failure", "error")]
    growth, ratios = max(found["launches at 12 layers over 2"].values()), found["step over the oracle's"]
    slowest = max(ratios, key=ratios.get)
    print(f"{found['device']}: {len(failed)} of {len(found['checks'])} checks failed.", *failed, sep="\n  ")
    print(f"Launches at 12 layers over 2: at most {growth:.2f} (target {MOST_LAUNCHES})")
    print(
        f"A step over its oracle's: at most {ratios[slowest]}, for {slowest} (target {optimizer_steps.TARGET})"
    )
    print(
        f"Probe steps over a plain loop's: {found['probe steps over plain']}, or "
        f"{found['probe steps over plain, start-up aside']} start-up aside (target {LEAST_THROUGHPUT[device.type]})"
    )
    print(f"Stored in {path}")
    sys.exit(bool(failed) or not found["checks"] or growth > MOST_LAUNCHES)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["OPTADVISOR_HOME"]:
        main()
