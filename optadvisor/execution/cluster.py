"""Jobs run in Ray actors, and run again elsewhere if a machine is lost.

An actor owns its core or GPU for life. A task's reused process would stay on the first GPU that it was given.
"""

import importlib
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from optadvisor.errors import AdvisorError, InputError
from optadvisor.execution.interface import Job, Lost, Watch
from optadvisor.execution.ray_start import connected
from optadvisor.slot import Slot
from optadvisor.targets.profile import Profile
from optadvisor.targets.shipping import Shipment, unpack

TICK_SECONDS = 0.1
RETRIES = 2
SAME_VERSION = "Every machine needs this version of optadvisor."


class _Mailbox:
    """An actor that holds the notes of running tasks until the caller fetches them."""

    def __init__(self) -> None:
        self._notes: list[tuple[int, Any]] = []

    def post(self, ticket: int, note: Any) -> None:
        self._notes.append((ticket, note))

    def take(self) -> list[tuple[int, Any]]:
        notes, self._notes = self._notes, []
        return notes


class _Worker:
    def __init__(self, shipment: Shipment | None, device: str, mailbox: Any) -> None:
        self._device, self._mailbox = device, mailbox
        if shipment:
            unpack(shipment)

    def node(self) -> str:
        return importlib.import_module("ray").get_runtime_context().get_node_id()

    def run(self, job: Job, ticket: int) -> tuple[Any, bool]:
        """The job's result, and whether this process is spent."""
        retired: list[bool] = []
        slot = Slot(self._device, partial(self._mailbox.post.remote, ticket), partial(retired.append, True))
        try:
            return job(slot), bool(retired)
        except AdvisorError as error:
            return error, bool(retired)


@dataclass(eq=False)
class _Task:
    index: int
    job: Job
    node: str | None = None  # on which it must run
    retries: int = RETRIES
    heard_at: float = 0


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
            # An actor sees only the GPU that Ray gave it.
            on_gpus = self._resource == "GPU"
            self._device, self.devices = ("cuda", self.slots) if on_gpus else ("cpu", 1)
            self._actor = ray.remote(num_cpus=1, num_gpus=int(on_gpus))(_Worker)
            self._starting: dict[
                Any, tuple[Any, str | None]
            ] = {}  # by its first answer: an actor, and its node
            self._idle: list[tuple[Any, str]] = []
            here = self._on_node(ray.get_runtime_context().get_node_id())
            self._mailbox = (
                ray.remote(_Mailbox)
                .options(num_cpus=0, max_restarts=-1, max_task_retries=-1, **here)
                .remote()
            )
            self._shipment = ray.put(shipment)
            self._tickets = self._failed_starts = 0
            self._connection = stack.pop_all()

    def fit(self, profile: Profile) -> None:
        """Ray's count of cores or GPUs stands."""

    def run(self, jobs: Sequence[Job], watch: Watch) -> Iterator[tuple[int, Any]]:
        for index, result in self._run([_Task(*each) for each in enumerate(jobs)], watch):
            if isinstance(result, AdvisorError):
                raise result
            yield index, result

    def run_everywhere(self, job: Job, watch: Watch) -> list[Any]:
        nodes = [
            node for node in self._ray.nodes() if node["Alive"] and node["Resources"].get(self._resource)
        ]
        results = dict(self._run([_Task(at, job, node["NodeID"]) for at, node in enumerate(nodes)], watch))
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

    def _run(self, tasks: Sequence[_Task], watch: Watch) -> Iterator[tuple[int, Any]]:
        ray, first, waiting = self._ray, self._tickets, list(tasks)
        self._tickets += len(tasks)
        running: dict[Any, tuple[_Task, Any, str]] = {}
        mail = self._mailbox.take.remote()
        try:
            while waiting or running:
                for task, actor, node in self._assign(waiting, len(running)):
                    task.heard_at = time.monotonic()
                    running[actor.run.remote(task.job, first + task.index)] = task, actor, node
                ended, _ = ray.wait([*running, *self._starting], timeout=TICK_SECONDS)
                if ray.wait([mail], timeout=0)[0]:
                    busy = {first + task.index: task for task, _, _ in running.values()}
                    for task, note in (
                        (busy[ticket], note) for ticket, note in ray.get(mail) if ticket in busy
                    ):
                        task.heard_at = time.monotonic()
                        watch.on_note(task.index, note)
                    mail = self._mailbox.take.remote()
                for answer in self._starting.keys() & ended:
                    self._welcome(answer, waiting)
                for answer, (task, actor, node) in list(running.items()):
                    if answer in ended:
                        result, is_spent = self._result(answer)
                    elif watch.patience is not None and time.monotonic() - task.heard_at > watch.patience:
                        result, is_spent = Lost(f"it made no progress for {watch.patience:.0f} s"), True
                        task.retries = 0
                    else:
                        continue
                    del running[answer]
                    ray.kill(actor) if is_spent else self._idle.append((actor, node))
                    if isinstance(result, Lost) and task.retries:
                        waiting.insert(0, replace(task, node=None, retries=task.retries - 1))
                    else:
                        yield task.index, result
                watch.on_tick()
        finally:
            for _, actor, _ in running.values():
                ray.kill(actor)

    def _assign(self, waiting: list[_Task], busy: int) -> Iterator[tuple[_Task, Any, str]]:
        """Take the tasks for which an actor is idle, and start actors for the rest."""
        while self._idle and len(self._idle) + busy > self.slots:
            self._ray.kill(self._idle.pop()[0])
        coming = [node for _, node in self._starting.values()]
        for task in waiting[:]:
            if idle := next((each for each in self._idle if task.node in (None, each[1])), None):
                self._idle.remove(idle)
                waiting.remove(task)
                busy += 1
                yield task, *idle
            elif task.node in coming:
                coming.remove(task.node)
            elif task.node or busy + len(self._starting) < self.slots:
                options = self._on_node(task.node) if task.node else {}
                actor = self._actor.options(**options).remote(self._shipment, self._device, self._mailbox)
                self._starting[actor.node.remote()] = actor, task.node

    def _welcome(self, answer: Any, waiting: list[_Task]) -> None:
        actor, wanted = self._starting.pop(answer)
        try:
            node = self._ray.get(answer)
        except self._ray.exceptions.RayError as error:
            self._failed_starts += 1
            if self._failed_starts > RETRIES * self.slots:
                raise AdvisorError(f"Workers do not start on the cluster. {SAME_VERSION}\n{error}") from error
            return
        self._idle.append((actor, node))
        for task in waiting:
            task.node = node if wanted and task.node == wanted else task.node  # that machine may have gone

    def _result(self, answer: Any) -> tuple[Any, bool]:
        errors = self._ray.exceptions
        try:
            return self._ray.get(answer)
        except errors.RayTaskError as error:
            raise AdvisorError(f"A task failed on the cluster. {SAME_VERSION}\n{error}") from error
        except errors.RayError as error:
            return Lost(f"its process on the cluster was lost ({type(error).__name__})"), True
