"""Time each optimizer's step in a plain loop, beside what the fixed cost model says of it.

python -m benchmarks.yardstick.costs [WORKLOAD...]

Run it on a quiet machine. It replaces the stored times, and `report` prints the comparison.
"""

import sys
import time
from functools import partial
from itertools import islice
from statistics import median

from benchmarks import plain
from benchmarks.yardstick import WORKLOADS, model_file, sweep
from benchmarks.yardstick.results import Results
from optadvisor.forecast.costs import step_cost
from optadvisor.targets.source import find_source
from optadvisor.trials.candidate import build_candidate
from optadvisor.trials.inspection import inspect_workload

ROUNDS, STEPS_A_ROUND = 4, 10  # SOAP renews its bases every ten steps


def step_costs(retrainer, configures):
    """The time of a step under each set-up, where the first's is 1. They take turns, so that drift cancels."""
    steps = (ROUNDS + 1) * STEPS_A_ROUND
    runs = [retrainer.start(configure, retrainer.seeds[0], steps)[1] for configure in configures]

    def seconds(run):
        started = time.process_time()
        list(islice(run, STEPS_A_ROUND))
        return time.process_time() - started

    _warm_up, *rounds = ([seconds(run) for run in runs] for _ in range(ROUNDS + 1))
    return [median(times[index] / times[0] for times in rounds) for index in range(len(runs))]


def compare(workload):
    profile = inspect_workload(sweep.SLOT, find_source(model_file(workload)), sweep.SEED)
    names = list(dict.fromkeys(name for name, _ in sweep.SETUPS))
    measured = step_costs(
        plain.Retrainer(plain.load(model_file(workload)), seeds=[0]),
        [partial(build_candidate, sweep.grid_settings(name, 0, 1e-3, 1), profile) for name in names],
    )
    return {
        "measured": {name: round(cost, 2) for name, cost in zip(names[1:], measured[1:], strict=True)},
        "modelled": {name: round(step_cost(name, profile), 2) for name in names[1:]},
    }


if __name__ == "__main__":
    for name in sys.argv[1:] or WORKLOADS:
        Results("costs", name).path.unlink(missing_ok=True)
        print(name, Results("costs", name).get(partial(compare, name)), flush=True)
