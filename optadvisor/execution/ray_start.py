"""Joining a Ray cluster, or starting a private one."""

import importlib
import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from types import ModuleType
from unittest import mock
from urllib.parse import urlsplit

from optadvisor.errors import InputError
from optadvisor.execution.interface import WORKER_VARIABLES

PRIVATE = "local"
CONNECT_SECONDS = 5
# Ray reads these when it is imported.
SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # as local workers have
    # Left alone, Ray spends ten minutes on an address that takes connections but is no cluster.
    "RAY_py_gcs_connect_timeout_s": "4",
    "RAY_NUM_REDIS_GET_RETRIES": "2",
    "RAY_gcs_server_request_timeout_seconds": "8",
}
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # despite its name, on every system


def import_ray(loopback_only: bool) -> ModuleType:
    os.environ.update(SETTINGS | (LOOPBACK_ONLY if loopback_only else {}))
    try:
        ray = importlib.import_module("ray")
    except ImportError:
        raise InputError(
            "--cluster needs Ray, the optional extra `ray`. Install it with: pip install ray "
            "(or pip install '.[ray]' in optadvisor's folder)."
        ) from None
    if loopback_only and ray._private.ray_constants.ENABLE_RAY_CLUSTER:
        raise InputError("Ray was imported before, so a cluster started now would be open to other machines.")
    return ray


@contextmanager
def without_dashboard() -> Iterator[None]:
    """Even with the dashboard and usage statistics off, Ray starts that process, which then asks cloud
    metadata addresses where it runs. There is no setting against it."""
    with mock.patch("ray._private.node.Node.start_api_server"):
        yield


@contextmanager
def connected(address: str, cores: int) -> Iterator[ModuleType]:
    is_private = address == PRIVATE
    ray = import_ray(loopback_only=is_private)
    if address not in (PRIVATE, "auto"):
        _check_reachable(address)
    if ray.is_initialized():
        raise InputError("This process is already connected to Ray. Call ray.shutdown() first.")
    options: dict[str, object] = {"log_to_driver": False, "logging_level": logging.CRITICAL}
    if is_private:
        options |= {"num_cpus": cores, "include_dashboard": False, "object_store_memory": 2**28}
    with ExitStack() as stack:
        stack.callback(ray.shutdown)
        try:
            with without_dashboard(), redirect_stdout(sys.stderr):
                ray.init(address, runtime_env={"env_vars": WORKER_VARIABLES}, **options)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise InputError(f"Cannot use the Ray cluster at {address}: {error}") from error
        yield ray


def _check_reachable(address: str) -> None:
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not parts.hostname or not parts.port:
            raise ValueError("it needs a host and a port, such as head-node:6379")
        socket.create_connection((parts.hostname, parts.port), CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Ray cluster answers at {address}: {error}. Check the address, or use --cluster local."
        ) from error
