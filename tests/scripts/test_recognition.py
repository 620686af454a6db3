"""A file is known for a model file or a script without being run."""

import pytest

from optadvisor.targets.recognition import outline

NAMES = "def make_model(): ...\ndef train_dataloader(): ...\ndef compute_loss(m, b): ...\n"
LOOP = "for batch in data:\n    compute_loss(model, batch).backward()\n    optimizer.step()\n"
MODEL_FILES = {
    "functions": NAMES,
    "a guarded loop": f"{NAMES}if __name__ == '__main__':\n    compute_loss(m, b).backward()",
    "unpacked": "def make_model(): ...\ncompute_loss = lambda m, b: 0\ntrain_dataloader, val = loaders()",
    "imported": "from anywhere import make_model, loss as compute_loss, train_dataloader",
    "starred": "from beside import *",
    "starred twice": "from package.inner import *",
    "under a condition": "try:\n    from beside import *\nexcept ImportError:\n    pass",
    "from a changed path": "import sys\nsys.path.insert(0, '..')\nfrom elsewhere import *",
    "bound as it runs": "globals().update(build())",
    "fits a scaler": f"{NAMES}scaler = Scaler().fit(x)",
    "trains a teacher": f"{NAMES}teacher(x).sum().backward()\nadam.step()",
}
SCRIPTS = {
    "a bare loop": LOOP,
    "a guarded loop": "def main(): ...\nif __name__ == '__main__':\n    main()",
    "a loader's name": f"train_dataloader = DataLoader(data)\n{LOOP}",
    "a function's name": f"def make_model(): ...\n{LOOP}",
    "all the names, and it trains": NAMES + LOOP,
    "all the names, and it calls its loop": f"{NAMES}def run():\n    compute_loss(m, b).backward()\nrun()",
    "all the names, one a loader": f"{NAMES}train_dataloader = DataLoader(data)\ntrainer.train()",
    "stars a script": "from looping import *",
    "configured by exec": f"exec(open('configurator.py').read())\n{LOOP}",
    "hands over to the unseen": "from elsewhere import *\nmain()",
}


@pytest.fixture
def read(tmp_path):
    (tmp_path / "beside.py").write_text(NAMES)
    (tmp_path / "looping.py").write_text(NAMES + LOOP)
    (tmp_path / "package").mkdir()
    (tmp_path / "package/inner.py").write_text("from .deeper import *\nfrom torch.optim import *")
    (tmp_path / "package/deeper.py").write_text(f"from .inner import *\n{NAMES}")

    def read(code):
        (tmp_path / "given.py").write_text(code)
        return outline(tmp_path / "given.py")

    return read


@pytest.mark.parametrize("code", MODEL_FILES.values(), ids=MODEL_FILES)
def test_a_model_file(read, code):
    assert read(code).is_model_file


@pytest.mark.parametrize("code", SCRIPTS.values(), ids=SCRIPTS)
def test_a_script(read, code):
    assert not read(code).is_model_file


def test_a_missing_name_is_known(read):
    assert read("from beside import *\ndel compute_loss").missing == ["compute_loss"]


def test_check_leaves_an_unguarded_scripts_checkpoint_alone(cli, inline, tmp_path):
    (checkpoint := tmp_path / "model.pt").write_text("precious")
    (tmp_path / "train.py").write_text(f"open({str(checkpoint)!r}, 'w').write('lost')")
    assert cli("check", tmp_path / "train.py").code == 2
    assert checkpoint.read_text() == "precious"
