"""`optadvisor train` for a model file."""

import runpy

import pytest
import torch

import optadvisor

pytestmark = pytest.mark.usefixtures("inline")

IN_ORDER = """
STEPS = 70
def train_dataloader():
    return DataLoader(TensorDataset(X, Y), batch_size=16)
"""


def raced(path):
    return optadvisor.recommend(path, budget="4x", optimizers="muon", progress=False)


def test_the_weights_are_those_of_a_plain_loop_on_all_the_data_with_the_export(cli, model_file, tmp_path):
    advice = raced(path := model_file(IN_ORDER))
    ended = cli("train", "-o", tmp_path / "weights.pt")
    assert ended.code == 0 and "70 steps" in ended.out

    advice.export(tmp_path / "optimizer.py")
    names, export = runpy.run_path(str(path)), runpy.run_path(str(tmp_path / "optimizer.py"))
    torch.manual_seed(0)
    model = names["make_model"]()
    optimizer, scheduler = export["configure_optimizers"](model)
    for batch in [*names["train_dataloader"](), *names["train_dataloader"]()][:70]:
        optimizer.zero_grad()
        names["compute_loss"](model, batch).backward()
        optimizer.step()
        scheduler.step()
    torch.testing.assert_close(torch.load(tmp_path / "weights.pt"), model.state_dict())


def test_nothing_is_overwritten_unasked_or_by_a_run_that_diverged(cli, model_file, tmp_path):
    raced(path := model_file(IN_ORDER))
    (weights := tmp_path / "weights.pt").write_text("mine")
    assert "already exists" in cli("train", "-o", weights).err
    assert "model file itself" in cli("train", "-o", path, "--force").err
    model_file(IN_ORDER + "Y[-1] = float('nan')")
    ended = cli("train", "-o", weights, "--force")
    assert ended.code == 1 and "diverged after step 62" in ended.err
    assert weights.read_text() == "mine"


def test_it_scores_on_the_users_validation_data_and_writes_safetensors(cli, model_file, tmp_path):
    load_file = pytest.importorskip("safetensors.torch").load_file
    raced(path := model_file(IN_ORDER + "val_dataloader = lambda: [(X[:50] / 2, Y[:50])]"))
    ended = cli("train", "-o", tmp_path / "weights.safetensors")
    names = runpy.run_path(str(path))
    (model := names["make_model"]()).load_state_dict(load_file(tmp_path / "weights.safetensors"))
    loss = names["compute_loss"](model, names["val_dataloader"]()[0]).item()
    assert f"is {loss:.4g}." in ended.out
