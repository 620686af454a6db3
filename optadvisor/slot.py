"""The place where a job runs."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import psutil

MOST_WORKERS = 16


@dataclass(frozen=True)
class Slot:
    """What a job is told about the place where it runs."""

    device: str
    report: Callable[[Any], None]  # sends a note to the caller, and shows that the job is alive
    retire: Callable[[], None] = lambda: None  # asks that this process be given no further job

    def device_for(self, inspected: str) -> str:
        """The meaning of "auto" is settled by the inspection, which may have found that a model cannot run on a GPU."""
        return inspected if self.device == "auto" else self.device


def usable_cores() -> int:
    """Physical cores that this process may use. A second thread on a core adds little to torch."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, psutil.cpu_count(logical=False) or allowed, MOST_WORKERS)
