"""Jobs run as Ray tasks. Ray schedules them, and runs them again elsewhere if a machine is lost."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from optadvisor.errors import AdvisorError, InputError
from optadvisor.execution.interface import Job, Lost, Watch
from optadvisor.execution.ray_start import connected
from optadvisor.slot import Slot
from optadvisor.targets.shipping import Shipment, unpack

TICK_SECONDS = 0.1
RETRIES = 2


class _Mailbox:
    """An actor that holds the notes of running tasks until the caller fetches them."""

    def __init__(self) -> None:
        self._notes: list[tuple[int, Any]] = []

    def post(self, ticket: int, *note: Any) -> None:
        self._notes.append((ticket, note))

    def take(self) -> list[tuple[int, Any]]:
        notes, self._notes = self._notes, []
        return notes


def _run_job(job: Job, shipment: Shipment | None, device: str, mailbox: Any, ticket: int) -> Any:
    mailbox.post.remote(ticket)  # it has left the queue, so silence now counts
    if shipment:
        unpack(shipment)
    try:
        return job(Slot(device, partial(mailbox.post.remote, ticket)))
    except AdvisorError as error:
        return error


class ClusterExecutor:
    def __init__(self, address: str, device: str, cores: int, shipment: Shipment | None) -> None:
        with ExitStack() as stack:
            ray = self._ray = stack.enter_context(connected(address, cores))
            resources = ray.cluster_resources()
            self._resource = (
                "GPU" if device.startswith("cuda") or (device == "auto" and "GPU" in resources) else "CPU"
            )
            self.slots = int(resources.get(self._resource, 0))
            if not self.slots:
                raise InputError(f"The Ray cluster at {address} has no {self._resource}s.")
            # A task sees only the GPU that Ray gave it.
            self._device = "cuda" if self._resource == "GPU" else "cpu"
            self._task = ray.remote(num_gpus=int(self._resource == "GPU"), max_calls=0, max_retries=RETRIES)(
                _run_job
            )
            here = self._on_node(ray.get_runtime_context().get_node_id())
            self._mailbox = (
                ray.remote(_Mailbox)
                .options(num_cpus=0, max_restarts=-1, max_task_retries=-1, **here)
                .remote()
            )
            self._shipment = ray.put(shipment)
            self._tickets = 0
            self._connection = stack.pop_all()

    def run(self, jobs: Sequence[Job], watch: Watch) -> Iterator[tuple[int, Any]]:
        for index, result in self._run([(job, {}) for job in jobs], watch):
            if isinstance(result, AdvisorError):
                raise result
            yield index, result

    def run_everywhere(self, job: Job, watch: Watch) -> list[Any]:
        nodes = [
            node for node in self._ray.nodes() if node["Alive"] and node["Resources"].get(self._resource)
        ]
        results = dict(self._run([(job, self._on_node(node["NodeID"])) for node in nodes], watch))
        for index, result in results.items():
            if isinstance(result, AdvisorError):
                raise type(result)(
                    f"On the cluster's machine {nodes[index]['NodeManagerHostname']}: {result}"
                )
        return [results[index] for index in sorted(results)]

    def close(self) -> None:
        self._connection.close()

    def _on_node(self, node: str) -> dict[str, Any]:
        strategy = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=True)
        return {"scheduling_strategy": strategy}

    def _run(self, jobs: Sequence[tuple[Job, dict[str, Any]]], watch: Watch) -> Iterator[tuple[int, Any]]:
        ray, first = self._ray, self._tickets
        self._tickets += len(jobs)
        shared = (self._shipment, self._device, self._mailbox)
        running = {
            index: self._task.options(**options).remote(job, *shared, first + index)
            for index, (job, options) in enumerate(jobs)
        }
        heard_at: dict[int, float] = {}
        mail = self._mailbox.take.remote()
        try:
            while running:
                ended, _ = ray.wait(list(running.values()), timeout=TICK_SECONDS)
                if ray.wait([mail], timeout=0)[0]:
                    for ticket, note in ray.get(mail):
                        heard_at[ticket - first] = time.monotonic()
                        if note and ticket - first in running:
                            watch.on_note(ticket - first, *note)
                    mail = self._mailbox.take.remote()
                for index, task in list(running.items()):
                    silence = time.monotonic() - heard_at.get(index, time.monotonic())
                    if task in ended:
                        yield index, self._result(running.pop(index))
                    elif watch.patience is not None and silence > watch.patience:
                        ray.cancel(running.pop(index), force=True)
                        yield index, Lost(f"it made no progress for {watch.patience:.0f} s")
                watch.on_tick()
        finally:
            for task in running.values():
                ray.cancel(task, force=True)

    def _result(self, task: Any) -> Any:
        errors = self._ray.exceptions
        try:
            return self._ray.get(task)
        except errors.RayTaskError as error:
            raise AdvisorError(
                f"A task failed on the cluster. Every machine needs this version of optadvisor.\n{error}"
            ) from error
        except errors.RayError as error:
            return Lost(f"its process on the cluster was lost ({type(error).__name__})")
