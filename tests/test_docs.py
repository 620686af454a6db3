"""The docs' examples run as they are written."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def follow(cli, inline, tmp_path, monkeypatch):
    """Do what a text says, in an empty folder. `edits` stand for a user's changes to the starter."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")

    def run(text, edits=()):
        names = {}
        for language, title, code in BLOCK.findall(text):
            if title:
                Path(title).write_text(code)
            elif language == "python":
                sys.modules.pop("model", None)
                exec(code, names)
            for line in code.splitlines() if language == "sh" else ():
                if line.startswith("optadvisor train"):  # which takes over the process that it runs in
                    subprocess.run([sys.executable, "-m", *shlex.split(line, comments=True)], check=True)
                elif line.startswith("optadvisor "):
                    ended = cli(*shlex.split(line, comments=True)[1:])
                    assert ended.code == 0, ended.err
                for old, new in edits if line.startswith("optadvisor init") else ():
                    starter = Path("model.py").read_text()
                    assert old in starter
                    Path("model.py").write_text(starter.replace(old, new))
        return names

    yield run
    for name in ("model", "optimizer"):
        sys.modules.pop(name, None)


def recipe(heading):
    return (ROOT / "docs/recipes.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]


@pytest.mark.parametrize(
    ("page", "leaves"),
    [
        ("README.md", "optimizer.py"),
        ("docs/scripts.md", "digits.pt"),
        ("docs/model-files.md", "model.py"),
        ("docs/commands.md", "settings.json"),
        ("docs/python.md", "optimizer.py"),
    ],
)
def test_a_pages_examples(follow, page, leaves):
    follow((ROOT / page).read_text())
    assert Path(leaves).exists()


def test_the_plain_recipe(follow):
    assert follow(recipe("Plain PyTorch"), [("STEPS = 1000", "STEPS = 100")])["scheduler"].last_epoch == 100


def test_the_lightning_recipe(follow):
    follow(recipe("Lightning"), [("STEPS = 600", "STEPS = 100")])
    assert list(Path("checkpoints").glob("*step=100.ckpt"))


def test_the_hugging_face_recipe(follow):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

    words = Tokenizer(models.WordLevel({word: at for at, word in enumerate("abcdefg")}, "a"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained("tiny")
    GPT2LMHeadModel(GPT2Config(vocab_size=7, n_positions=8, n_embd=8, n_layer=1, n_head=1)).save_pretrained(
        "tiny"
    )
    Path("input.txt").write_text("a b c d e f g " * 500)
    edits = [
        ('"distilbert/distilgpt2"', '"tiny"'),
        ("CONTEXT = 128", "CONTEXT = 8"),
        ("STEPS = 1000", "STEPS = 80"),
    ]
    follow(recipe("Hugging Face"), edits)
    assert Path("out/checkpoint-80").is_dir()


def test_the_timm_recipe(follow):
    generator = np.random.default_rng(0)
    for part, shade in ((part, shade) for part in ("train", "test") for shade in (60, 160)):
        (folder := Path("data", part, str(shade))).mkdir(parents=True)
        for index in range(8):
            Image.fromarray(generator.integers(shade, shade + 60, (16, 16, 3), np.uint8)).save(
                folder / f"{index}.png"
            )
    edits = [
        ('"resnet18.a1_in1k"', '"test_resnet"'),
        ("pretrained=True", "pretrained=False"),
        ("SIDE = 224", "SIDE = 16"),
        ("BATCH_SIZE = 32", "BATCH_SIZE = 4"),
        ("STEPS = 1000", "STEPS = 80"),
    ]
    loop = recipe("Plain PyTorch").split("```\n", 1)[1]
    rates = {group["initial_lr"] for group in follow(recipe("timm") + loop, edits)["optimizer"].param_groups}
    assert min(rates) == pytest.approx(max(rates) / 10)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
