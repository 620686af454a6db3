"""From `--device` and `--cluster` to an executor."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from optadvisor.errors import InputError
from optadvisor.execution.capacity import fitting_workers
from optadvisor.execution.cluster import ClusterExecutor
from optadvisor.execution.interface import Executor
from optadvisor.execution.local import LocalExecutor
from optadvisor.slot import usable_cores
from optadvisor.targets.profile import Profile
from optadvisor.targets.shipping import pack

STARTED_AT_ONCE = 4


def parse_devices(text: str | None) -> list[str]:
    """The devices named by `--device`. "auto" is settled by the worker, which has torch."""
    devices = [name.strip().lower() for name in (text or "auto").split(",")]
    for name in devices:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name):
            raise InputError(
                f"{name!r} is not a device. Use cpu, mps, cuda, or a list such as cuda:0,cuda:1."
            )
    if len({name.partition(":")[0] for name in devices}) > 1:
        raise InputError(f"The devices in {text!r} differ in kind, so their curves would not be comparable.")
    return devices


def local_workers(profile: Profile, device: str | None) -> int:
    return fitting_workers(profile, len(set(parse_devices(device))))


def open_executor(
    device: str | None,
    cluster: str | None = None,
    log: Path = Path(os.devnull),
    preload: Sequence[str] = (),
    most_workers: int | None = None,
    model_file: Path | None = None,
) -> Executor:
    """A worker for each core or each named GPU. Once the workload is known, `fit` the executor to it."""
    devices = parse_devices(device)
    if cluster is not None:
        return ClusterExecutor(cluster, devices[0], usable_cores(), pack(model_file) if model_file else None)
    if devices in (["auto"], ["cpu"]):
        devices *= usable_cores()
    executor = LocalExecutor(devices[:most_workers], log, preload)
    executor.start(STARTED_AT_ONCE)
    return executor
