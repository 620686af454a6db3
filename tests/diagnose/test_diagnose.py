import io
from pathlib import Path

import numpy as np
import pytest
from rich.console import Console

from optadvisor.terminal.plot import loss_plot

FIXTURES = Path(__file__).parent / "fixtures"
STEP = np.arange(300)


def saved(path, losses):
    path.write_text("step,loss\n" + "".join(f"{step},{loss}\n" for step, loss in enumerate(losses)))
    return path


@pytest.mark.parametrize("name", ["lightning", "trainer", "keras.csv", "summary-writer"])
def test_healthy_real_logs_are_asymptotic(cli, name):
    found = cli("diagnose", FIXTURES / name, "--json").json
    assert (found["behavior"], found["unstable"], found["guidance"]) == ("asymptotic", False, None)


def test_a_ruined_run_gets_the_guides_remedy(cli):
    found = cli("diagnose", FIXTURES / "trainer-ruined/trainer_state.json", "--json").json
    assert (found["behavior"], found["unstable"], found["runs"][0]["auc"]) == ("diverged", True, None)
    assert found["guidance"]["shortlist"][0] == "radam"
    assert any("warm-up" in note["text"] for note in found["advice"])


def test_several_logs_are_seeds_and_names_stay_text(cli, tmp_path):
    logs = [saved(tmp_path / f"[bold]{pace}.csv", np.exp(-STEP / pace)) for pace in (5, 80)]
    out = cli("diagnose", *logs).out
    assert "Behaviour: start-dependent" in out
    assert f"{logs[0]}\n    column 'loss', 300 points" in out
    assert "\x1b" not in out


def test_too_few_points_are_said_to_be_so(cli, tmp_path):
    out = cli("diagnose", saved(tmp_path / "short.csv", [3, 2, 1])).out
    assert "Too few points" in out
    assert "Behaviour" not in out


def test_a_missing_file_exits_2(cli, tmp_path):
    ended = cli("diagnose", tmp_path / "absent.csv", "--json")
    assert (ended.code, ended.out) == (2, "")
    assert "absent.csv" in ended.err


def test_diagnose_does_not_import_torch(modules_imported_by):
    assert "torch" not in modules_imported_by("diagnose", str(FIXTURES / "summary-writer"))


def drawn(plot, encoding="utf-8"):
    file = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    Console(file=file, width=50).print(plot)
    file.seek(0)
    return file.read().splitlines()


@pytest.mark.parametrize(
    "curve", [[], [np.nan], [0], [-2, -2], [1, np.inf, -np.inf, 2], [1e-300, 1e99, 1e308], [-5, 3, 1e30]]
)
@pytest.mark.filterwarnings("error")
def test_the_plot_survives_any_curve(curve):
    for curves in ({"a": curve}, {"[/a]": curve, "b": [2, 1]}):
        lines = drawn(loss_plot(curves, 200, 8))
        assert 1 <= len(lines) <= 9
        assert max(map(len, lines)) <= 50
    assert "[/a]" in lines[-1]


def test_the_plot_keeps_a_lone_spike_in_its_place_even_in_ascii():
    losses = np.ones(100_000)
    losses[-30] = 7
    top = drawn(loss_plot({"a": losses}, 50, 8, smooth=False), "ascii")[0]
    assert top.split() == ["7|", "*"]
    assert top.endswith("*")
