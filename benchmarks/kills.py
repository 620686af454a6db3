"""Kill a run with SIGKILL at random moments, and resume it. Each must end in an unbroken run's answer.

python -m benchmarks.kills [KILLS]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time

import psutil

from optadvisor.store.runs import list_runs

COMMAND = [sys.executable, "-m", "optadvisor", "recommend", "rosenbrock", "--budget", "4x", "--json"]


def attempt(seconds):
    """The answer, or None if the run was killed first."""
    resuming = [word for run in list_runs() for word in ("--resume", run.id)]
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen([*COMMAND, *resuming], stdout=output, stderr=subprocess.DEVNULL)
        try:
            assert process.wait(seconds) == 0
        except psutil.TimeoutExpired:
            workers = process.children(recursive=True)
            process.kill()
            process.wait()
            deadline = time.monotonic() + 10
            while any(map(is_alive, workers)):
                assert time.monotonic() < deadline, "A worker outlived its parent."
                time.sleep(0.05)
            return None
        output.seek(0)
        result = json.load(output)
    return result["recommendation"], result["verdict"], result["cost"]["steps"]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def main(wanted):
    with tempfile.TemporaryDirectory() as os.environ["OPTADVISOR_HOME"]:
        started = time.monotonic()
        unbroken = attempt(None)
        seconds = time.monotonic() - started
    moments, kills, runs = random.Random(0), 0, 0
    while kills < wanted:
        with tempfile.TemporaryDirectory() as os.environ["OPTADVISOR_HOME"]:
            # A resumed run may be killed again.
            while (answer := attempt(moments.uniform(0, seconds) if kills < wanted else None)) is None:
                kills += 1
            runs += 1
            assert answer == unbroken, (answer, unbroken)
    print(f"{kills} kills in {runs} runs: every run ended in the unbroken run's answer, and left no process.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50)
