"""Ray, on this machine's loopback alone."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from optadvisor.execution.ray_start import LOOPBACK_ONLY
from optadvisor.targets import shipping

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Ray's clusters need Linux")

TWO_NODES = """
import json, sys
import optadvisor
from optadvisor.session.events import TrialEnded
from optadvisor.execution.ray_start import import_ray, without_dashboard

import_ray(loopback_only=True)
from ray.cluster_utils import Cluster

node = {"num_cpus": 1, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
checks = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0, "health_check_failure_threshold": 3}
with without_dashboard():
    head = {**node, "include_dashboard": False, "_system_config": checks}
    cluster = Cluster(initialize_head=True, head_node_args=head)
doomed, ended = cluster.add_node(**node), []

def kill_a_node_midway(event):
    if isinstance(event, TrialEnded):
        ended.append(event)
        if len(ended) == 8:
            cluster.remove_node(doomed, allow_graceful=False)

try:
    advice = optadvisor.recommend(sys.argv[1], budget="6x", cluster=cluster.address, progress=kill_a_node_midway)
finally:
    cluster.shutdown()
print(json.dumps({"trials": len(ended), **advice.model_dump(mode="json")}))
"""

TWO_GPUS = """
import json
from contextlib import closing
from optadvisor.execution.cluster import ClusterExecutor
from optadvisor.execution.interface import Job, Watch
from optadvisor.execution.ray_start import import_ray

ray = import_ray(loopback_only=True)
init = ray.init
ray.init = lambda *arguments, **options: init(*arguments, **options, num_gpus=2)
with closing(ClusterExecutor("local", "cuda", 4, None)) as executor:
    for name, count in (("first_gpu", 8), ("retire", 3)):
        print(json.dumps([r for _, r in executor.run([Job(f"tests.execution.jobs:{name}", ())] * count, Watch())]))
"""


@pytest.fixture(autouse=True)
def loopback(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))  # Ray keeps a token there
    for name, value in LOOPBACK_ONLY.items():
        monkeypatch.setenv(name, value)


def run(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=300)


def test_two_nodes_give_the_local_answer_even_when_one_is_killed(cli, inline, model_file):
    ended = run("-c", TWO_NODES, path := model_file())
    assert ended.returncode == 0, ended.stderr
    remote, local = (
        json.loads(ended.stdout.splitlines()[-1]),
        cli("recommend", path, "--budget", "6x", "--json").json,
    )
    assert remote["trials"] > 8
    assert (remote["recommendation"], remote["confirmation"]) == (
        local["recommendation"],
        local["confirmation"],
    )


def test_each_process_keeps_a_gpu_of_its_own_and_a_spent_one_is_replaced(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    ended = run("-c", TWO_GPUS)
    assert ended.returncode == 0, ended.stderr
    seen, retired = map(json.loads, ended.stdout.splitlines()[-2:])
    assert all(first == now for _, first, now in seen)
    assert len({pid for pid, _, _ in seen}) == len({gpu for _, gpu, _ in seen})
    assert len(set(retired)) == 3


def test_a_private_cluster_listens_on_loopback_has_no_dashboard_and_is_stopped(
    model_file, monkeypatch, tmp_path
):
    for name in LOOPBACK_ONLY:
        monkeypatch.delenv(name)
    loading, seen = tmp_path / "loading", tmp_path / "seen"
    path = model_file(
        f"import os, time\nopen({str(loading)!r}, 'w').close()\n"
        f"while not os.path.exists({str(seen)!r}): time.sleep(0.1)"
    )
    command = [
        sys.executable,
        "-m",
        "optadvisor",
        "recommend",
        path,
        "--budget=2x",
        "--cluster=local",
        "--json",
    ]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    while not loading.exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.1)
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    listening, words = set(), set()
    for member in family:
        with suppress(psutil.NoSuchProcess):  # Ray's helpers come and go
            listening |= {c.laddr.ip for c in member.net_connections() if c.status == psutil.CONN_LISTEN}
            words |= set(member.cmdline())
    seen.touch()
    assert not any(word.endswith("dashboard.py") for word in words)
    assert json.loads(process.communicate(timeout=200)[0])["verdict"] in ("switch", "keep")
    assert listening and listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert all(member.status() == psutil.STATUS_ZOMBIE for member in psutil.wait_procs(family, timeout=20)[1])


@pytest.mark.parametrize("listens", [False, True])
def test_an_address_that_does_not_answer_is_a_clear_error(model_file, listens):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        ended = run(
            "-m", "optadvisor", "recommend", model_file(), "--cluster", f"127.0.0.1:{silent.getsockname()[1]}"
        )
    assert ended.returncode == 2 and "cluster" in ended.stderr and "Traceback" not in ended.stderr


def test_without_ray_the_message_says_how_to_install_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    ended = cli("recommend", "digits", "--cluster", "local")
    assert ended.code == 2 and "pip install" in ended.err


def test_code_is_shipped_and_data_stays_where_it_is(model_file, load, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    changes = "import pathlib, shipped_helper\n"
    changes += "STEPS = int(pathlib.Path(__file__).with_name('n.txt').read_text()) + shipped_helper.MORE"
    (tmp_path / "n.txt").write_text("50")
    (helper := tmp_path / "shipped_helper.py").write_text("MORE = 5")
    shipment = shipping.pack(model_file(changes))
    assert [name for name, _ in shipment.files] == ["model.py", "shipped_helper.py"]
    helper.unlink()  # as on a machine that has only the data
    shipping.unpack(shipment)
    assert load(changes).profile.steps == 55
