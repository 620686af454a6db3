"""Nothing is lost when things go wrong."""

import errno
import json
import os
import threading

import pytest

import optadvisor
from optadvisor.request import Budget, Request
from optadvisor.session.events import TrialEnded
from optadvisor.session.runner import Session, rank
from optadvisor.store.runs import list_runs, open_run
from optadvisor.targets.source import find_source
from optadvisor.verdict.choice import Choice

pytestmark = pytest.mark.usefixtures("inline")


def started(path, stop_after=None, budget="6x"):
    stop, ended = threading.Event(), []

    def listen(event):
        ended.extend([event] * isinstance(event, TrialEnded))
        if len(ended) == stop_after:
            stop.set()

    return Session(listen, stop).start(Request(source=find_source(path), budget=Budget.parse(budget)))


def answer(advice):
    return advice.recommendation, advice.confirmation, advice.cost.steps


def test_a_run_stopped_anywhere_resumes_to_the_answer_of_an_unbroken_one(model_file):
    unbroken = started(path := model_file())
    for stop_after in (1, 7, unbroken.cost.trials - 1):
        stopped = started(path, stop_after)
        assert stopped.cost.steps < unbroken.cost.steps
        assert open_run(stopped.run).status == "interrupted"
        assert answer(optadvisor.recommend(resume=stopped.run, progress=False)) == answer(unbroken)
        assert open_run(stopped.run).status == "finished"


def test_a_larger_budget_extends_a_finished_run(cli, model_file):
    first = started(path := model_file(), budget="3x")
    assert (
        cli("recommend", path, "--resume", first.run, "--budget", "3x", "--json").json["cost"]["steps"]
        == first.cost.steps
    )
    longer = cli("recommend", "--resume", first.run, "--budget", "12x", "--json").json
    assert (longer["run"], longer["verdict"]) == (first.run, "switch")
    assert 2 * first.cost.steps < longer["cost"]["steps"] <= 12 * 120
    assert "already used" in cli("recommend", "--resume", first.run, "--budget", "1x").err
    assert "Only the budget may differ" in cli("recommend", "--resume", first.run, "--seed", "4").err


def test_a_changed_file_or_changed_data_is_refused(cli, model_file, tmp_path):
    (data := tmp_path / "scale.txt").write_text("1")
    reads_data = f"X = X * float(open({str(data)!r}).read())"
    run = started(model_file(reads_data), stop_after=2).run
    data.write_text("2")
    assert "the data has changed" in cli("recommend", "--resume", run).err
    data.write_text("1")
    model_file(f"{reads_data}\nCLIP_GRAD_NORM = 1")
    ended = cli("recommend", "--resume", run)
    assert ended.code == 2 and "the model file" in ended.err
    model_file(reads_data)
    assert cli("recommend", "--resume", run).code == 0


def test_a_full_disk_loses_only_the_trials_in_flight(cli, model_file, tmp_path, monkeypatch):
    unbroken = started(path := model_file())
    writes = []

    def fill_up(descriptor):
        writes.append(descriptor)
        if len(writes) > 12:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", fill_up)
        ended = cli("recommend", path, "--budget", "6x", "--export", tmp_path / "optimizer.py")
        assert cli("export", unbroken.run, "-o", tmp_path / "optimizer.py").code == 1
    assert ended.code == 1 and "No space left" in ended.err and "--resume" in ended.err
    assert not [*tmp_path.rglob("*optimizer.py*"), *tmp_path.rglob("*.tmp")]
    assert open_run(list_runs()[0].id).records()
    assert answer(optadvisor.recommend(resume=list_runs()[0].id, progress=False)) == answer(unbroken)


def test_a_run_in_progress_is_not_resumed_twice_and_others_share_the_store(cli, model_file):
    run = open_run(started(model_file(), stop_after=1).run)
    with run.held():
        assert "still running" in cli("recommend", "--resume", run.id).err
        started(model_file(), budget="0.1x")
        assert [entry.status for entry in list_runs()] == ["finished", "running"]


def test_a_damaged_or_newer_run_does_not_hide_the_others(cli, model_file, tmp_path):
    good, damaged, newer = (open_run(started(model_file(), budget="0.1x").run) for _ in range(3))
    (damaged.folder / "run.json").write_bytes(b"\x80\x04cos\nsystem\n")
    (newer.folder / "run.json").write_text(json.dumps({"format": 3, "anything": "else"}))
    assert [(run["id"], run["status"]) for run in cli("runs", "--json").json] == [
        (newer.id, "failed"),
        (damaged.id, "failed"),
        (good.id, "finished"),
    ]
    assert "newer optadvisor" in cli("export", newer.id, "-o", tmp_path / "a.py").err
    assert "damaged" in cli("export", damaged.id, "-o", tmp_path / "a.py").err
    assert cli("export", good.id, "-o", tmp_path / "a.py").code == 0


def test_another_priority_ranks_again_and_its_leader_can_be_confirmed(model_file, monkeypatch):
    first = started(model_file())
    run = open_run(first.run)
    second = first.candidates[1].optimizer
    monkeypatch.setattr(Choice, "ranked", property(lambda choice: sorted(choice.eligible, key=second.__ne__)))
    monkeypatch.setattr("optadvisor.verdict.judgement.CHANCE_NEEDED", 2)  # it leads, and is not proven
    again = rank(run, "speed")
    assert again.unconfirmed not in (None, first.recommendation.optimizer)
    assert again.cost == first.cost
    confirmed = Session().confirm(run, "speed")
    assert (confirmed.unconfirmed, confirmed.confirmation.optimizer) == (None, again.unconfirmed)


def test_a_file_that_another_process_has_open_is_replaced_once_it_lets_go(model_file, monkeypatch):
    run = open_run(started(model_file(), budget="0.1x").run)
    replace, denials = os.replace, [PermissionError(errno.EACCES, "Access is denied")] * 3

    def as_on_windows(*paths):
        if denials:
            raise denials.pop()
        replace(*paths)

    monkeypatch.setattr("os.replace", as_on_windows)
    run.update(error="noted")
    assert not denials and open_run(run.id).file.error == "noted"
