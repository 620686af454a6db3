"""Stored measurements: a file for each workload, and a line for each measurement, stamped with its commit."""

import json
import subprocess
from functools import cache

from benchmarks.yardstick import BENCHMARKS

RESULTS = BENCHMARKS / "results"


@cache
def commit():
    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=BENCHMARKS.parent, text=True).strip()

    is_edited = git("status", "--porcelain", "optadvisor", "knowledge", "benchmarks/workloads")
    return git("rev-parse", "--short", "HEAD") + ("+edits" if is_edited else "")


class Results:
    def __init__(self, folder, workload):
        self.path = RESULTS / folder / f"{workload}.jsonl"
        self.entries = list(map(json.loads, self.path.read_text().splitlines())) if self.path.exists() else []

    def find(self, **key):
        return [entry for entry in self.entries if key.items() <= entry.items()]

    def get(self, measure, **key):
        """The entry with this key, which is measured if there is none yet."""
        if not self.find(**key):
            self.entries.append({**key, "commit": commit(), **measure()})
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a") as file:
                print(json.dumps(self.entries[-1]), file=file)
        return self.find(**key)[0]
