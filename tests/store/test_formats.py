"""What a release stored opens, whole, in every later one. Never change the files in `format-1`."""

import json
import shutil
from pathlib import Path

import pytest

from optadvisor.store.runs import open_run
from optadvisor.verdict.result import Recommendation

FORMAT_1 = Path(__file__).with_name("format-1")


@pytest.fixture
def stored(private_home):
    shutil.copytree(FORMAT_1 / "runs", private_home / "runs")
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


def test_it_is_listed_and_exports_the_same_settings(stored, cli, tmp_path):
    assert [(run["status"], run["optimizer"]) for run in cli("runs", "--json").json] == [("finished", "muon")]
    for name in ("settings.json", "optimizer.py", "report.html"):
        assert cli("export", "-o", tmp_path / name).code == 0
    then, now = (json.loads((folder / "settings.json").read_text()) for folder in (FORMAT_1, tmp_path))
    assert holds(now, then)
    assert Recommendation.model_validate(then["recommendation"]) == stored.advice().recommendation
