import shlex

import pytest

from optadvisor.execution.inline import InlineExecutor
from optadvisor.execution.interface import Lost

SMALL = shlex.split("bench rosenbrock --trials 40 --starts 4 --final-starts 6 --steps 60")


def test_workers_give_what_the_stated_command_gives(cli, request, tmp_path, monkeypatch):
    found = cli(*SMALL, "--optimizers", "Adam", "--b", "100,1", "--b", 1, "--json").json
    assert [(row["optimizer"], row["b"]) for row in found["results"]] == [("adam", 1), ("adam", 100)]
    easy, hard = found["results"]
    assert easy["best_loss"] <= easy["final_loss"] < easy["auc"] < hard["auc"]
    rates = sorted(row["hyperparameters"]["lr"] for row in found["results"])
    assert found["robustness"] == [
        {"optimizer": "adam", "transfer_ratio": easy["transfer_ratio"], "lr_spread": rates[1] / rates[0]}
    ]
    request.getfixturevalue("opened")
    monkeypatch.setenv("OPTADVISOR_HOME", str(tmp_path / "another"))
    assert cli(*shlex.split(found["command"])[1:], "--json").json == found


def test_the_same_command_resumes_and_another_does_not(cli, opened, private_home):
    command = (*SMALL, "--b", 10, "--json", "--optimizers")
    first = cli(*command, "sgd").json
    assert cli(*command, "sgd").json == first
    assert len(opened) == 1
    both = cli(*command, "sgd,adagrad")
    assert "1 of 2 optimizers kept" in both.err
    next((private_home / "bench").glob("sgd-*")).write_text('{"rows": [')
    assert cli(*command, "sgd,adagrad").json == both.json
    assert cli(*command, "sgd", "--seed", 1).json["results"] != first["results"]


@pytest.mark.parametrize(("deaths", "code"), [(1, 0), (9, 1)])
def test_a_lost_job_is_tried_again_and_the_others_are_kept(
    cli, opened, private_home, monkeypatch, deaths, code
):
    run, losses = InlineExecutor.run, [Lost("its process died")] * deaths

    def failing(self, jobs, watch):
        for index, result in run(self, jobs, watch):
            yield index, losses.pop() if losses and "sgd" in jobs[index].arguments else result

    monkeypatch.setattr(InlineExecutor, "run", failing)
    ended = cli(*SMALL, "--b", 1, "--optimizers", "sgd,adagrad")
    assert ended.code == code
    assert ("sgd (its process died)" in ended.err) == bool(code)
    assert len(list((private_home / "bench").iterdir())) == 2 - code


def test_the_device_and_cluster_are_passed_on(cli, opened):
    cli(*SMALL, "--b", 1, "--optimizers", "sgd", "--cluster", "local")
    cli(*SMALL, "--b", 1, "--optimizers", "sgd", "--device", "cuda:0,cuda:1")
    assert opened == [("cpu", "local"), ("cuda:0,cuda:1", None)]


def test_diverged_runs_are_counted_and_drawn(cli, opened, tmp_path):
    report = tmp_path / "report.html"
    flags = ("--optimizers", "sgd", "--protocol", "published", "--b", "1,1e9", "--json", "-o", report)
    easy, hard = cli(*SMALL, *flags).json["results"]
    assert (hard["auc"], hard["behavior"], hard["diverged"]) == (None, "diverged", 6)
    assert easy["diverged"] < 6
    page = report.read_text(encoding="utf-8")
    assert page.count("<svg") == 4
    assert "<script" not in page
    assert all(heading in page for heading in ("Convergence", "Behaviour", "Phase portraits", "Robustness"))
    assert "--force" in cli(*SMALL, *flags).err


def test_the_table_names_a_fallback(cli, opened):
    out = cli(*SMALL, "--b", 1, "--optimizers", "muon,soap").out
    assert "Muon has no matrix" in out
    assert "SOAP has no matrix" not in out


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--b 0", "above 0"),
        ("--b nan", "above 0"),
        ("--b steep", "numbers such as"),
        ("--b 1,2,3,4,5,6,7,8,9", "at most 8"),
        ("--optimizers adamz", "adam"),
        ("--optimizers ,", "empty"),
        ("--protocol code", "published"),
        ("--trials 0", "--trials"),
        ("--steps 1000000", "limit"),
        ("--device tpu", "not a device"),
        ("-o report.json", ".html"),
        ("-o missing/report.html", "Cannot write"),
    ],
)
def test_bad_input_is_refused_before_any_work(cli, opened, flags, cause):
    ended = cli("bench", "rosenbrock", *flags.split())
    assert (ended.code, opened) == (2, [])
    assert cause in ended.err


def test_help_is_light(modules_imported_by):
    assert not {"torch", "numpy", "optuna"} & modules_imported_by("bench", "rosenbrock", "--help")
