"""The share of a race's processor time that goes to the forecast, the search and the verdict.

python -m benchmarks.thinking [TARGET [BUDGET]]
"""

import os
import sys
import tempfile
import time
from unittest.mock import patch

import optadvisor
from optadvisor.execution.inline import InlineExecutor
from optadvisor.report import advice
from optadvisor.search.ask import Search


def main(target="digits", budget=None):
    spent = {"search": 0.0, "verdict": 0.0}

    def timed(name, function):
        def call(*arguments):
            started = time.process_time()
            result = function(*arguments)
            spent[name] += time.process_time() - started
            return result

        return call

    with (
        tempfile.TemporaryDirectory() as os.environ["OPTADVISOR_HOME"],
        patch("optadvisor.session.runner.open_executor", lambda *_, **__: InlineExecutor("cpu")),
        patch.object(Search, "next_round", timed("search", Search.next_round)),
        patch.object(advice, "conclude", timed("verdict", advice.conclude)),
    ):
        started = time.process_time()
        cost = optadvisor.recommend(target, budget=budget, progress=False).cost
        whole = time.process_time() - started
    parts = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in spent.items())
    print(f"{cost.runs}x in {whole:.1f} s: {parts}; together {sum(spent.values()) / whole:.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
