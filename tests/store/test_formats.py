"""What a release stored opens, whole, in every later one. Never change the files in `format-*`."""

import json
import shutil
from pathlib import Path

import pytest

from optadvisor.store.runs import open_run
from optadvisor.verdict.result import Recommendation


@pytest.fixture(params=["format-1", "format-2"])
def released(request):
    return Path(__file__).with_name(request.param)


@pytest.fixture
def stored(released, private_home):
    shutil.copytree(released / "runs", private_home / "runs")
    return open_run()


def holds(whole, part):
    """Later versions may add keys."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_every_stored_value_is_read(stored):
    records = [stored.advice(), *stored.records(), stored.file]
    for record, path in zip(records, sorted(stored.folder.glob("*.json")), strict=True):
        assert holds(json.loads(record.model_dump_json()), json.loads(path.read_text())), path.name


def test_it_is_listed_and_exports_the_same_settings(released, stored, cli, tmp_path):
    assert [(run["status"], run["optimizer"]) for run in cli("runs", "--json").json] == [("finished", "muon")]
    for name in ("settings.json", "optimizer.py", "report.html"):
        assert cli("export", "-o", tmp_path / name).code == 0
    then, now = (json.loads((folder / "settings.json").read_text()) for folder in (released, tmp_path))
    assert holds(now, then)
    assert Recommendation.model_validate(then["recommendation"]) == stored.advice().recommendation


@pytest.mark.usefixtures("inline")
@pytest.mark.parametrize("released", ["format-1"], indirect=True)
def test_one_that_was_interrupted_goes_on_from_its_probes(stored, cli, tmp_path):
    file = json.loads((path := stored.folder / "run.json").read_text())
    file["request"]["source"]["folder"] = str(tmp_path)
    file["laps"][0] |= {"finished": False, "clock": file["laps"][0]["clock"][:3]}
    path.write_text(json.dumps(file))
    for later in [stored.folder / "advice.json", *stored.folder.glob("cohort-000-000[2-9]*")]:
        later.unlink()
    kept = {path: path.read_bytes() for path in stored.folder.glob("cohort-*")}

    advice = cli("recommend", "--resume", stored.id, "--json").json
    run = open_run()
    old, new = ([trial for r in run.records() if r.lap == lap for trial in r.cohort.trials] for lap in (0, 1))
    assert (run.status, run.file.format) == ("finished", 2)
    assert all(path.read_bytes() == content for path, content in kept.items())
    assert new and not any(trial in old for trial in new if trial.steps)
    assert sum(trial.steps for trial in old) < advice["cost"]["steps"] <= 600
