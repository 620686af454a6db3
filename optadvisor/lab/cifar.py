"""The survey's section 4.7: ResNet-18 on CIFAR-10, with every optimizer at its defaults and one rate."""

import math
from collections.abc import Mapping, Sequence

from optadvisor.errors import AdvisorError, InputError
from optadvisor.events import Listener, Progress
from optadvisor.evidence.auc import auc
from optadvisor.evidence.behavior import classify
from optadvisor.execution.devices import open_executor, parse_devices
from optadvisor.execution.interface import Job, Lost, Watch
from optadvisor.lab.checkpoints import checkpoint, run_or_resume
from optadvisor.lab.cifar_values import FULL, Machine, Results, Row, Sizes, Training
from optadvisor.lab.provenance import command, versions
from optadvisor.targets.source import Source

JOBS = "optadvisor.lab.cifar_job"


class Experiment:
    """Opening it loads the data on every machine, and times a step."""

    def __init__(
        self,
        source: Source,
        optimizers: Sequence[str],
        seed: int,
        device: str | None,
        cluster: str | None,
        listener: Listener,
    ) -> None:
        self._source, self._optimizers, self._seed = source, optimizers, seed
        self._executor = open_executor(device, cluster, preload=[JOBS], most_workers=len(optimizers))
        try:
            self.machine = self._look(listener)
        except BaseException:
            self.close()
            raise
        if parse_devices(device) == ["auto"] and cluster is None and self.machine.device != "cpu":
            self._executor.slots = 1

    def close(self) -> None:
        self._executor.close()

    def _look(self, listener: Listener) -> Machine:
        watch = Watch(on_tick=lambda: listener(Progress("Loading CIFAR-10", 0)))
        machines = self._executor.run_everywhere(Job(f"{JOBS}:look", (self._source, self._seed)), watch)
        if lost := [machine for machine in machines if isinstance(machine, Lost)]:
            raise AdvisorError(f"CIFAR-10 could not be loaded: {lost[0].reason}.")
        if len({(machine.data, machine.device) for machine in machines}) > 1:
            raise InputError("The machines differ in their CIFAR-10 data or in their kind of device.")
        first: Machine = machines[0]
        return first

    def steps(self, sizes: Sizes) -> int:
        return sizes.epochs * math.ceil(sizes.train_images / self.machine.batch_size)

    def seconds(self, sizes: Sizes) -> float:
        """An estimate. Scoring a batch takes about a third of a step, and the update a tenth."""
        steps = 1.1 * self.steps(sizes) + sizes.test_images / self.machine.batch_size / 3
        return math.ceil(len(self._optimizers) / self._executor.slots) * steps * self.machine.step_seconds

    def within_data(self, sizes: Sizes) -> Sizes:
        return Sizes(
            epochs=sizes.epochs,
            train_images=min(sizes.train_images, self.machine.train_images),
            test_images=min(sizes.test_images, self.machine.test_images),
        )

    def run(self, sizes: Sizes, listener: Listener) -> tuple[Results, dict[str, Training]]:
        machine, optimizers = self.machine, self._optimizers
        work = {
            name: (
                Job(f"{JOBS}:train", (self._source, self._seed, name, sizes)),
                checkpoint(name, "cifar10", sizes, self._seed, machine.data, machine.device),
            )
            for name in optimizers
        }
        trainings = run_or_resume(Training, work, lambda _: self._executor, "Training ResNet-18", listener)
        rows = [_row(name, trainings) for name in trainings]
        results = Results(
            command=command("cifar10", optimizers, **dict(sizes), seed=self._seed),
            versions=versions(),
            seed=self._seed,
            reduced=sizes != FULL,
            sizes=sizes,
            steps=self.steps(sizes),
            batch_size=machine.batch_size,
            device=machine.device,
            seconds=sum(training.seconds for training in trainings.values()),
            notes=tuple(self._notes(sizes)),
            results=tuple(sorted(rows, key=lambda row: math.inf if row.auc is None else row.auc)),
        )
        return results, trainings

    def _notes(self, sizes: Sizes) -> list[str]:
        notes = ["Every optimizer has its defaults, a rate of 1e-3 and no schedule, on one seed."]
        if sizes != FULL:
            notes.append("This is a reduced run, not the survey's protocol of 100 epochs on 50,000 images.")
        if self.machine.jpeg_copies:
            notes.append(
                "The images are JPEG copies, so accuracy is not strictly comparable with the original's."
            )
        if self.machine.device == "cpu":
            notes.append("Times are CPU time on one thread.")
        return notes


def _row(name: str, trainings: Mapping[str, Training]) -> Row:
    training = trainings[name]
    peers = [other.losses for peer, other in trainings.items() if peer != name and other.accuracy is not None]
    finding = classify([training.losses], [peers] if peers else None)
    area = None if training.accuracy is None else auc(training.losses)
    return Row(
        optimizer=name,
        accuracy=training.accuracy,
        auc=area,
        mean_loss=None if area is None else area / len(training.losses),
        behavior=finding.behavior,
        evidence=finding.evidence,
        step_ms=training.step_ms,
        optimizer_ms=training.optimizer_ms,
        state_mb=training.state_bytes / 1e6,
        state_size=training.state_bytes / training.weight_bytes,
    )
