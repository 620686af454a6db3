import sys

import numpy as np
import pytest
import torchvision
from PIL import Image
from torch import nn

from optadvisor.targets.model_file.workload import close_workload


@pytest.fixture
def bench(cli, opened, tmp_path, monkeypatch):
    """The command on a few dark and light images, with a small net in place of ResNet-18."""

    def small_net(num_classes):
        return nn.Sequential(nn.AvgPool2d(4), nn.Flatten(), nn.Linear(192, num_classes))

    monkeypatch.setattr(torchvision.models, "resnet18", small_net)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.delitem(sys.modules, "_cifar", raising=False)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for part in ("train", "test"):
        for name, shade in (("dark", 30), ("light", 220)):
            (folder := tmp_path / "data" / part / name).mkdir(parents=True)
            for index in range(8):
                Image.fromarray(np.full((32, 32, 3), shade + index, np.uint8)).save(folder / f"{index}.jpg")
    yield lambda *flags: cli("bench", "cifar10", "--data", tmp_path / "data", *flags)
    close_workload()


def test_a_cpu_gets_an_estimate_and_an_offer(bench):
    ended = bench()
    assert ended.code == 2
    assert all(words in ended.err for words in ("full protocol would take about", "--reduced", "--full"))


def test_a_reduced_run_is_measured_labelled_and_resumed(bench, tmp_path):
    flags = ("--optimizers", "sgd,adam,schedule-free-adamw", "--epochs", 40, "--json")
    found = bench(*flags).json
    assert (found["reduced"], found["steps"], found["sizes"]["train_images"]) == (True, 40, 16)
    assert "JPEG" in " ".join(found["notes"])
    rows = {row["optimizer"]: row for row in found["results"]}
    assert (rows["sgd"]["state_size"], rows["adam"]["state_size"]) == (0, 2)
    adam = rows["adam"]
    assert (adam["accuracy"], adam["behavior"]) == (1, "asymptotic")
    assert adam["auc"] == pytest.approx(40 * adam["mean_loss"])
    assert adam["auc"] < rows["sgd"]["auc"]
    assert adam["optimizer_ms"] <= adam["step_ms"]

    assert bench(*flags, "-o", tmp_path / "report.html").json == found  # the times too, so nothing ran again
    assert "CIFAR-10 (reduced)" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_folder_without_the_data_is_named(cli, opened, tmp_path):
    ended = cli("bench", "cifar10", "--reduced", "--data", tmp_path)
    assert ended.code == 2
    assert "was not found" in ended.err
