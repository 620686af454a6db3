"""Real worker processes that die, hang, or lose their parent."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from benchmarks.kills import is_alive
from optadvisor.errors import InputError
from optadvisor.execution.devices import local_workers
from optadvisor.execution.dispatch import Dispatcher
from optadvisor.execution.interface import Job, Lost, Watch
from optadvisor.execution.local import LocalExecutor
from optadvisor.execution.nursery import CAN_FORK
from optadvisor.targets.source import Source
from optadvisor.trials.values import Cohort, Mismatch, Outcome
from tests.loaded import trial
from tests.search.simulated import PROFILE


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_dead_or_hung_worker_costs_only_its_own_job():
    jobs = [Job(f"tests.execution.jobs:{name}", ()) for name in ("crash", "answer", "hang", "answer")]
    with closing(LocalExecutor(["cpu", "cpu"])) as executor:
        results = dict(executor.run(jobs, Watch(patience=4)))
        with pytest.raises(InputError, match="at fault"):
            executor.run_everywhere(Job("tests.execution.jobs:refuse", ()), Watch())
    assert results == {
        0: Lost("its process died with signal SIGSEGV"),
        1: 42,
        2: Lost("it made no progress for 4 s"),
        3: 42,
    }


def test_each_named_gpu_gets_its_own_worker(tmp_path):
    with closing(LocalExecutor(["cuda:0", "cuda:1"])) as executor:
        assert dict(executor.run([Job("tests.execution.jobs:device", (tmp_path,))] * 2, Watch())) == {
            0: "cuda:0",
            1: "cuda:1",
        }


class Scripted:
    """An executor whose cohorts meet the fate that a function gives them."""

    slots, devices = 4, 1

    def __init__(self, fate):
        self.fate = fate

    def run(self, jobs, watch):
        return ((index, self.fate(job.arguments[-1], self.slots)) for index, job in enumerate(jobs))


def dispatched(fate, executor=None):
    cohort = Cohort(trials=[trial(lr=0.1), trial(lr=0.2)], lanes=True, held_out_batches=1)
    return dict(
        Dispatcher(executor or Scripted(fate), Source(target="m"), 0, PROFILE, print, print).run([cohort])
    )[0]


FINE, NO_MEMORY = (
    Outcome(status="ok", steps=1),
    Outcome(status="failed", steps=0, reason="memory", out_of_memory=True),
)


def test_out_of_memory_brings_fewer_workers_then_fewer_lanes_then_a_failure():
    assert dispatched(lambda cohort, slots: [NO_MEMORY if slots > 2 else FINE] * 2) == [FINE, FINE]
    assert dispatched(lambda cohort, _: [NO_MEMORY] * 2 if len(cohort.trials) > 1 else [FINE]) == [FINE, FINE]
    assert dispatched(lambda cohort, _: [NO_MEMORY] * len(cohort.trials)) == [NO_MEMORY, NO_MEMORY]


def test_out_of_memory_ends_the_sharing_of_gpus_but_leaves_none_idle():
    executor = Scripted(lambda cohort, _: [NO_MEMORY] * len(cohort.trials))
    executor.slots, executor.devices = 6, 4
    for _ in range(2):
        dispatched(None, executor)
    assert executor.slots == 4


def test_a_lane_that_loses_the_device_is_found_and_a_fast_path_is_not_blamed_on_it():
    asserted = Outcome(status="diverged", steps=1, lost_device=True)
    spoiled = asserted.model_copy(update={"status": "failed"})
    wild = lambda c, _: [asserted if c.trials[-1].settings.lr > 0.15 else FINE] * len(c.trials)  # noqa: E731
    assert dispatched(wild) == [FINE, asserted]
    assert dispatched(lambda c, _: [spoiled if c.lanes else FINE] * len(c.trials)) == [FINE, FINE]


def test_models_without_lanes_share_a_gpu_as_memory_allows(monkeypatch):
    monkeypatch.setattr("optadvisor.execution.capacity.usable_cores", lambda: 16)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2**40))

    def workers(lanes, room, work=1e9):
        timing = PROFILE.timing.model_copy(update={"device_room": room})
        changes = {"timing": timing, "work": PROFILE.work.model_copy(update={"model": work})}
        return local_workers(
            PROFILE.model_copy(update={"device": "cuda", "lanes": lanes, **changes}), "cuda:0,cuda:1"
        )

    assert [workers(64, 9), workers(0, 9), workers(0, 3), workers(0, 1), workers(0, 9, 1e13)] == [
        2,
        8,
        6,
        2,
        2,
    ]


@pytest.mark.skipif(not CAN_FORK, reason="workers are forked on Linux alone")
@pytest.mark.parametrize(("first", "inherited"), [("remember", True), ("remember_with_a_file", False)])
def test_later_workers_start_from_the_first_unless_it_holds_a_file(first, inherited):
    with closing(LocalExecutor(["cpu"] * 2, preload=["tests.execution.jobs"])) as executor:
        (pid,) = executor.run_everywhere(Job(f"tests.execution.jobs:{first}", ()), Watch())
        results = dict(executor.run([Job("tests.execution.jobs:recall", ())] * 2, Watch()))
        family = psutil.Process(pid).children(recursive=True)
    assert results[1]["imported by"] == pid != results[1]["pid"] and results[1]["remembers"] == inherited
    wait_until(lambda: not any(map(is_alive, family)), 20)


def test_a_retired_worker_is_replaced():
    with closing(LocalExecutor(["cpu"])) as executor:
        results = dict(executor.run([Job("tests.execution.jobs:retire", ())] * 2, Watch()))
    assert results[0] != results[1]


def test_a_worker_prints_any_character_whatever_the_default_encoding(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    with closing(LocalExecutor(["cpu"], tmp_path / "log")) as executor:
        assert executor.run_everywhere(Job("tests.execution.jobs:answer", ()), Watch()) == [42]
    assert "✓" in (tmp_path / "log").read_text("utf-8")


def test_a_trial_that_always_crashes_fails_alone():
    calm, crashing = dispatched(lambda c, _: Lost("it died") if c.trials[-1].settings.lr > 0.15 else [FINE])
    assert (calm, crashing.status, crashing.reason) == (FINE, "failed", "Twice, it died.")


def test_workers_that_see_other_data_are_not_compared():
    assert dispatched(lambda _, slots: Mismatch("the data has changed") if slots > 1 else [FINE] * 2) == [
        FINE,
        FINE,
    ]
    with pytest.raises(InputError, match="give a seed"):
        dispatched(lambda *_: Mismatch("the data has changed"))


def test_running_out_of_memory_is_a_recorded_outcome(load, monkeypatch):
    loaded = load(
        "import os\n_loss = compute_loss\n"
        "def compute_loss(m, b): torch.empty(('FULL' in os.environ) * 2**60); return _loss(m, b)"
    )
    monkeypatch.setenv("FULL", "1")
    assert loaded.train()[0].out_of_memory


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
def test_after_ctrl_c_a_killed_worker_and_kill_9_the_answer_is_the_same(cli, model_file, private_home):
    path = model_file(
        "import time\nSTEPS = 300\n_loss = compute_loss\ndef compute_loss(m, b): time.sleep(0.002); return _loss(m, b)"
    )

    def cohorts():
        return len(list(private_home.glob("runs/*/cohort-*")))

    def interrupt(arguments, how):
        before = cohorts()
        command = [sys.executable, "-m", "optadvisor", "recommend", *arguments]
        restore = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=restore)
        wait_until(lambda: cohorts() > before + 1)
        workers = psutil.Process(process.pid).children(recursive=True)
        assert workers and cli("runs", "--json").json[0]["status"] == "running"
        if how == signal.SIGKILL:
            workers[0].kill()
            wait_until(lambda: cohorts() > before + 3)
            workers = psutil.Process(process.pid).children(recursive=True)
        os.kill(process.pid, how)
        said = process.communicate(timeout=30)[1]
        wait_until(lambda: not any(map(is_alive, workers)), 20)
        (run,) = cli("runs", "--json").json
        assert run["status"] == "interrupted"
        return run["id"], said

    run, said = interrupt([path, "--budget", "8x"], signal.SIGINT)
    assert f"--resume {run}" in said and "Traceback" not in said
    interrupt(["--resume", run], signal.SIGKILL)
    resumed, unbroken = (
        cli("recommend", *a, "--json").json for a in (["--resume", run], [path, "--budget", "8x"])
    )
    assert (resumed["recommendation"], resumed["confirmation"]) == (
        unbroken["recommendation"],
        unbroken["confirmation"],
    )
