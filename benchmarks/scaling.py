"""Simulated speed-up on more workers, from the cohorts and timings of real runs.

python -m benchmarks.scaling [RUN...]     stored runs; by default, new 10x runs of two workloads

Each round's cohorts go in turn to the first free worker, and a round waits for its last. The time to start
workers, to load data and to send jobs is left out.
"""

import os
import sys
import tempfile
from itertools import groupby

import optadvisor
from benchmarks.yardstick import model_file
from optadvisor.search.times import makespan
from optadvisor.store.runs import open_run


def simulated_seconds(run, workers):
    rounds = groupby(run.records(), lambda record: (record.lap, record.round))
    return sum(
        makespan((sum(outcome.seconds for outcome in record.outcomes) for record in records), workers)
        for _, records in rounds
    )


def main(names):
    workloads = (model_file(name) for name in ("cifar_conv", "chorale_embeddings"))
    for name in names or (optadvisor.recommend(path, budget="10x", progress=False).run for path in workloads):
        run = open_run(name)
        gains = [
            f"{simulated_seconds(run, 1) / simulated_seconds(run, count):.1f}x on {count}"
            for count in (2, 8, 64)
        ]
        print(
            f"{run.file.request.source.name} at {run.file.request.budget}, simulated: {', '.join(gains)} workers"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ.update({} if sys.argv[1:] else {"OPTADVISOR_HOME": home})
        main(sys.argv[1:])
