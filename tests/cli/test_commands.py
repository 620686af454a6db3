"""The main job through the command line."""

import json
import runpy

import numpy as np
import pytest
from PIL import Image

from optadvisor.targets.source import built_in_probes


@pytest.mark.parametrize("arguments", [["--help"], ["runs"], ["guide"]])
def test_light_commands_do_not_import_torch(modules_imported_by, arguments):
    assert "torch" not in modules_imported_by(*arguments)


def test_from_a_model_file_to_an_export(cli, model_file, tmp_path, monkeypatch):
    """With real workers, a script's habits: prints, arguments, a module beside it, a relative path, a main block."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scale.txt").write_text("1")
    path = model_file(
        """
        import argparse, os, beside
        parser = argparse.ArgumentParser()
        parser.add_argument("--width", type=int, required=True)
        assert parser.parse_args().width == beside.WIDTH * int(open("scale.txt").read())
        print("chatter"); os.write(1, b"more chatter")
        if __name__ == "__main__":
            raise SystemExit("the main block ran")
        """,
        name="job [1]/model.py",
    )
    path.with_name("beside.py").write_text("WIDTH = 7")
    ended = cli(
        "recommend", path, "--budget", "8x", "--export", "optimizer.py", "--json", "--", "--width", "7"
    )
    result = ended.json
    assert "chatter" not in ended.out + ended.err
    assert (result["schema"], result["verdict"]) == (1, "switch")
    assert 0 < result["cost"]["steps"] <= 8 * 120
    assert {"optimizer", "hyperparameters", "schedule", "loop_requirements"} <= result[
        "recommendation"
    ].keys()
    for candidate in result["candidates"]:
        assert {"optimizer", "status", "auc", "behavior", "robustness", "probe_steps"} <= candidate.keys()
    assert {"configure_optimizers", "lightning_optimizers"} <= runpy.run_path("optimizer.py").keys()

    assert [(run["id"], run["status"]) for run in cli("runs", "--json").json] == [(result["run"], "finished")]
    assert cli("export", "-o", "settings.json").code == 0
    assert json.loads((tmp_path / "settings.json").read_text())["recommendation"] == result["recommendation"]
    assert cli("export", result["run"], "-o", "other.py", "--optimizer", "AdamW").code == 0
    assert "torch.optim.AdamW(" in (tmp_path / "other.py").read_text()
    assert "It measured" in cli("export", "-o", "none.py", "--optimizer", "yogi").err


def test_the_same_seed_gives_the_same_recommendation(cli, inline, model_file):
    first, again, other = (
        cli("recommend", model_file(), "--budget", "3x", "--seed", s, "--json").json for s in (1, 1, 2)
    )
    assert (first["recommendation"], first["confirmation"]) == (
        again["recommendation"],
        again["confirmation"],
    )
    assert first["confirmation"] != other["confirmation"]


def test_the_text_gives_the_answer_first(cli, inline):
    lines = cli("recommend", "rosenbrock", "--b", "10", "--steps", "300", "--budget", "8x").out.splitlines()
    assert lines[0].startswith(("Use ", "Best guess")) and "steps" in lines[1]
    assert "no hidden matrices" in lines[-1] + lines[-2]


def test_the_starter_passes_check(cli, inline, tmp_path):
    assert cli("init", tmp_path / "mine.py").code == 0
    said = cli("check", tmp_path / "mine.py").out
    assert all(fact in said for fact in ("hidden matrices", "1,000 steps", "Step time", "gains found"))
    assert cli("check", tmp_path / "mine.py", "--epochs", "2", "--json").json["steps"] == 626


def test_a_slow_model_gets_a_best_guess_and_what_more_time_would_buy(cli, inline, model_file):
    slow = model_file(
        "import time\nSTEPS = 10_000\n_loss = compute_loss\ndef compute_loss(m, b): time.sleep(0.2); return _loss(m, b)"
    )
    result = cli("recommend", slow, "--budget", "1s", "--json").json
    assert (result["verdict"], len(result["outlook"])) == ("unmeasured", 3)
    assert result["recommendation"]["hyperparameters"]["lr"] != 1e-3


@pytest.mark.parametrize("probe", ["cifar10", "cifar10-small"])
def test_the_cifar_probes_read_folders_of_images(cli, inline, tmp_path, monkeypatch, probe):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delitem(__import__("sys").modules, "_cifar", raising=False)
    assert probe in built_in_probes()
    assert "train/ and test/" in cli("check", probe, "--data", tmp_path).err
    for folder in (tmp_path / part / label for part in ("train", "test") for label in ("cat", "dog")):
        folder.mkdir(parents=True)
        for index, pixels in enumerate(
            np.random.default_rng(0).integers(256, size=(3, 32, 32, 3), dtype=np.uint8)
        ):
            Image.fromarray(pixels).save(folder / f"{index}.PNG")
    checked = cli("check", probe, "--data", tmp_path, "--json").json
    assert (checked["held_out"], checked["batch_size"], checked["batch_norm"]) == ("given", 6, True)
