"""A fault in the input exits 2 with its cause, and never with our traceback."""

import pytest

LOSS = "def compute_loss(m, b): return {}"
OPTIMIZER = (
    "def configure_optimizers(model, steps):\n    o = torch.optim.SGD(model.parameters(), 0.1)\n    return {}"
)
FAULTY_FILES = {
    "missing import": ("import not_installed", ["not_installed", "model.py, line 19", "Install"]),
    "missing name": ("del compute_loss", ["compute_loss"]),
    "exit": ("import sys; sys.exit(3)", ["sys.exit(3)", "line 19"]),
    "argparse": (
        "import argparse; p = argparse.ArgumentParser(); p.add_argument('x'); p.parse_args()",
        ["required: x", "after `--`"],
    ),
    "raises": ("def make_model(): return 1 / 0", ["make_model", "ZeroDivisionError", "line 19"]),
    "not a module": ("def make_model(): return 3", ["make_model", "nn.Module"]),
    "not a scalar": (LOSS.format("m(b[0])"), ["compute_loss", "scalar", "(16, 1)"]),
    "a tuple": (LOSS.format("m(b[0]).sum(), 1"), ["compute_loss", "scalar"]),
    "detached": (LOSS.format("m(b[0]).sum().detach()"), ["compute_loss", "no gradient"]),
    "a float": (LOSS.format("m(b[0]).sum().item()"), ["compute_loss", "no gradient"]),
    "a global model": ("NET = make_model()\n" + LOSS.format("NET(b[0]).sum()"), ["no gradient", "global"]),
    "not finite": (LOSS.format("m(b[0]).sum() / 0"), ["compute_loss", "not finite"]),
    "broadcast": (LOSS.format("nn.functional.mse_loss(m(b[0]), b[1][:, 0])"), ["broadcast", "line 19"]),
    "frozen": ("def make_model(): return nn.Linear(6, 1).requires_grad_(False)", ["no trainable parameters"]),
    "float16": ("def make_model(): return nn.Linear(6, 1).half()", ["float16", "AUTOCAST"]),
    "bfloat16": ("def make_model(): return nn.Linear(6, 1).bfloat16()", ["bfloat16", "AUTOCAST"]),
    "no batches": ("def train_dataloader(): return []", ["train_dataloader", "no batches"]),
    "all dropped": (
        "def train_dataloader(): return DataLoader(X, 5000, drop_last=True)",
        ["train_dataloader", "no batches"],
    ),
    "empty dataset": (
        "def train_dataloader(): return TensorDataset(X[:0])",
        ["train_dataloader", "no batches"],
    ),
    "no loader": ("def train_dataloader(): pass", ["train_dataloader", "NoneType"]),
    "no validation batches": ("def val_dataloader(): return []", ["val_dataloader", "no batches"]),
    "bad validation batches": ("def val_dataloader(): return [(X[:, :2], Y)]", ["held-out batch", "line 18"]),
    "bad score": ("def evaluate(m, b): return 'good'", ["evaluate", "one number"]),
    "no length": ("del STEPS", ["STEPS", "--steps"]),
    "bad length": ("STEPS = 0.5", ["STEPS", "whole number"]),
    "bad accumulation": ("ACCUMULATE = 0", ["ACCUMULATE"]),
    "bad groups": (
        "def param_groups(m): return [{'params': m.parameters(), 'lr': 1}]",
        ["param_groups", "lr_scale"],
    ),
    "a GAN": (OPTIMIZER.format("o, torch.optim.Adam(model.parameters())"), ["several optimizers"]),
    "per-epoch schedule": (
        OPTIMIZER.format("o, torch.optim.lr_scheduler.CosineAnnealingLR(o, 5)"),
        ["meant for epochs", '"interval": "epoch"'],
    ),
    "fixed-length schedule": (
        OPTIMIZER.format("o, torch.optim.lr_scheduler.OneCycleLR(o, 0.1, 12)"),
        ["must last for 120 updates"],
    ),
    "a loss's own parameters": (
        "W = nn.Parameter(torch.ones(3))\n" + OPTIMIZER.format("torch.optim.SGD([W, *model.parameters()])"),
        ["3 parameters that are not in the model", "nn.ModuleDict"],
    ),
}


def assert_refused(ended, *words):
    assert (ended.code, ended.out) == (2, ""), ended.err
    assert "Traceback" not in ended.err
    assert all(word in ended.err for word in words), ended.err


@pytest.mark.parametrize(("changes", "words"), FAULTY_FILES.values(), ids=FAULTY_FILES)
def test_a_faulty_model_file(cli, inline, model_file, changes, words):
    assert_refused(cli("recommend", model_file(changes), "--json"), *words)


def test_an_empty_file_names_make_model(cli, inline, tmp_path):
    (tmp_path / "empty.py").touch()
    assert_refused(cli("check", tmp_path / "empty.py"), "make_model")


def test_a_device_that_is_not_there(cli, model_file):
    assert_refused(cli("recommend", model_file(), "--device", "cuda:99"), "no device cuda:99")


@pytest.fixture
def no_workers(monkeypatch):
    monkeypatch.setattr(
        "optadvisor.session.runner.open_executor", lambda *_: pytest.fail("It was not refused at once.")
    )


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        (["--budget", "soon"], "not a budget"),
        (["--budget", "0x"], "not a budget"),
        (["--budget", "-3x"], "not a budget"),
        (["--budget", "5000x"], "limit"),
        (["--steps", "0"], "steps"),
        (["--steps", "10000000000"], "100,000,000"),
        (["--epochs", "nan"], "epochs"),
        (["--steps", "5", "--epochs", "2"], "not both"),
        (["--batch-size", "0"], "batch size"),
        (["--seed", "-1"], "seed"),
        (["--device", "tpu"], "not a device"),
        (["--device", "cpu,cuda"], "differ in kind"),
        (["--optimizers", "adamw,yogy"], "yogi"),
        (["--optimizers", ","], "empty"),
        (["--priority", "fun"], "priority"),
        (["--no-gradients"], "scope"),
        (["--resume", "nothing"], "no run"),
        (["--export", "no/such/folder/optimizer.py"], "Cannot write"),
        (["--export", "optimizer.yaml"], ".json"),
        (["--b", "-1"], "--b"),
        (["--data", "no/such/folder"], "does not exist"),
    ],
)
def test_a_bad_flag_is_refused_before_any_work(cli, no_workers, flags, word):
    assert_refused(cli("recommend", "digits", *flags), word)


def test_a_file_that_cannot_be_run_is_refused_before_any_work(cli, no_workers, model_file, tmp_path):
    assert_refused(cli("recommend", tmp_path / "absent.py"), "absent.py", "digits")
    assert_refused(cli("recommend", tmp_path), "not a file")
    assert_refused(cli("recommend", model_file("def broken(:")), "model.py, line 19", "SyntaxError")
    assert_refused(cli("recommend", model_file("#" * 10_000_001)), "10,000,000")
    assert_refused(cli("recommend"), "TARGET")


def test_no_file_is_overwritten_unasked(cli, no_workers, model_file, tmp_path):
    (taken := tmp_path / "optimizer.py").write_text("mine")
    assert_refused(cli("recommend", "digits", "--export", taken), "already exists", "--force")
    assert_refused(cli("init", taken), "already exists")
    assert_refused(cli("recommend", path := model_file(), "--export", path, "--force"), "was raced")
    assert taken.read_text() == "mine"
