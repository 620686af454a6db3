"""`optadvisor.recommend` on objects, as in a notebook."""

import copy
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import optadvisor
from optadvisor.events import Progress
from optadvisor.session.events import Standings, TrialEnded


def job():
    torch.manual_seed(0)
    x = torch.randn(600, 4)
    loader = DataLoader(
        TensorDataset(x, x[:, :1] + x[:, 1:2].abs()), 16, shuffle=True, generator=torch.Generator()
    )
    return {
        "make_model": nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1)).eval(),
        "train_dataloader": loader,
        "compute_loss": lambda model, batch: nn.functional.mse_loss(model(batch[0]), batch[1]),
        "steps": 100,
    }


def test_the_callers_model_and_random_state_are_left_as_found():
    given = job()
    model, generator = given["make_model"], given["train_dataloader"].generator

    def state():
        randomness = (
            torch.get_rng_state(),
            generator.get_state(),
            np.random.get_state()[1],
            random.getstate()[1],
        )
        return [list(map(int, part)) for part in randomness], torch.get_num_threads(), model.training

    before, weights, events = state(), copy.deepcopy(model.state_dict()), []
    with torch.no_grad():
        advice = optadvisor.recommend(**given, budget="5x", progress=events.append)
    assert advice.verdict == "switch"
    assert state() == before
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert all(parameter.grad is None for parameter in model.parameters())
    assert {Progress, TrialEnded, Standings} <= {type(event) for event in events}


def test_the_result_displays_exports_and_can_be_extended(tmp_path):
    advice = optadvisor.recommend(
        **job(), budget="3x", CLIP_GRAD_NORM=1, export=tmp_path / "optimizer.py", progress=False
    )
    assert str(advice).startswith(advice.headline) and "<table>" in advice._repr_html_()
    assert "norm to 1.0" in (tmp_path / "optimizer.py").read_text().replace("\n# ", " ")
    assert (
        optadvisor.Advice.model_validate_json(advice.model_dump_json()).recommendation
        == advice.recommendation
    )
    longer = optadvisor.recommend(**job(), resume=advice.run, budget="8x", progress=False)
    assert advice.cost.steps < longer.cost.steps <= 800
    with pytest.raises(optadvisor.InputError, match="Pass them again"):
        optadvisor.recommend(resume=advice.run, budget="20x", progress=False)


def test_bad_arguments_are_named():
    with pytest.raises(optadvisor.InputError, match="priority"):
        optadvisor.recommend(**job(), priority="fun")
    with pytest.raises(TypeError, match="budgte"):
        optadvisor.recommend(**job(), budgte="3x")
    with pytest.raises(optadvisor.InputError, match="no target"):
        optadvisor.recommend("digits", **job())


def test_a_notebook_gets_a_bar_that_needs_no_widgets(monkeypatch, capsys):
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    optadvisor.recommend(**job(), budget="3x")
    lines = capsys.readouterr().out.split("\r")
    assert any("░" in line and "Finding each" in line for line in lines)
    assert lines[-2].isspace()
