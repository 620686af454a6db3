"""A script through the commands: a race leaves no trace, and `train` is the real run."""

import subprocess
import sys

import pytest
import torch

import optadvisor
from optadvisor.cli.app import main

KEEPS_CHECKPOINTS = """
    import logging, shutil
    from pathlib import Path
    from torch.utils.tensorboard import SummaryWriter

    logging.basicConfig(filename="train.log", level="INFO", force=True)
    board = SummaryWriter("runs") if "board" in sys.argv else None
    for epoch in range(12):
        for x, y in loader:
            learn(x, y)
        shutil.move("checkpoints/last.pt", "checkpoints/previous.pt")
        torch.save(model.state_dict(), "checkpoints/last.pt")
        Path(f"checkpoints/{epoch - 1}.pt").unlink()
        shutil.copy("checkpoints/last.pt", f"checkpoints/{epoch}.pt")
        model.load_state_dict(torch.load(f"checkpoints/{epoch}.pt"))
        logging.info("val loss %s", loss := evaluate())
        board and board.add_scalar("loss", loss, epoch)
    print("done", sys.argv[1:])
    sys.exit(7 if "fail" in sys.argv else 0)
"""
RESUMES = """
    scheduler, first = torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.5), 0
    if "resume" in sys.argv:
        saved = torch.load("2.pt")
        for part, state in zip((model, optimizer, scheduler), saved):
            part.load_state_dict(state)
        first = 3
    for epoch in range(first, 6):
        torch.manual_seed(epoch)
        for x, y in loader:
            learn(x, y)
        print("group", optimizer.param_groups[0]["lr"], "scheduler", scheduler.get_last_lr()[0])
        scheduler.step()
        if epoch == 4:
            old = optimizer.param_groups[0]["lr"]
            optimizer.param_groups[0]["lr"] = old / 10
        print("val loss", evaluate())
        torch.save([part.state_dict() for part in (model, optimizer, scheduler)], f"{epoch}.pt")
"""


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def checkpointing(write, project):
    (project / "checkpoints").mkdir()
    for name in ("last", "previous", "-1"):
        (project / f"checkpoints/{name}.pt").write_text(f"precious {name}")
    (project / "train.log").write_text("earlier\n")
    return write(KEEPS_CHECKPOINTS)


@pytest.fixture
def command(forked):
    def run(*arguments):
        def work():
            sys.argv = ["optadvisor", *arguments]
            main()

        return forked(work)

    return run


def test_a_race_leaves_the_folder_as_it_was_and_train_is_real(cli, inline, command, checkpointing, project):
    before = contents(project)
    assert "train.py, line 25" in cli("check", "train.py", "--", "board").out
    result = cli("recommend", "train.py", "--epochs", 12, "--budget", "2x", "--json", "--", "mine").json
    assert result["steps"] == 120
    assert any(candidate["status"] == "ok" for candidate in result["candidates"])
    assert optadvisor.verify(seeds=2, progress=False).run == result["run"]
    assert contents(project) == before

    trained = command("train", "--", "fail")
    assert trained.code == 7
    assert "done ['mine', 'fail']" in trained.output
    assert (project / "checkpoints/11.pt").exists()


def test_a_scripts_own_set_up_can_be_exported(cli, inline, write, setup, project):
    write(RESUMES.replace("epoch == 4", "False"))
    ended = cli("recommend", "train.py", "--epochs", 6, "--budget", "0.01x", "--export", "kept.py")
    assert ended.code == 0, ended.err
    exec(setup + (project / "kept.py").read_text(), names := {"__name__": "kept"})
    optimizer, scheduler = names["configure_optimizers"](names["model"])
    for _ in range(25):
        optimizer.step()
        scheduler.step()
    group = optimizer.param_groups[0]
    assert (type(optimizer), group["momentum"], group["lr"]) == (torch.optim.SGD, 0.9, pytest.approx(0.01))


def test_a_plain_scripts_length_is_asked_for(cli, inline, checkpointing):
    ended = cli("recommend", "train.py")
    assert ended.code == 2
    assert "--steps or --epochs" in ended.err


def test_a_module_is_run_within_its_package(cli, inline, write, project, monkeypatch):
    (project / "lab").mkdir()
    (project / "lab/lengths.py").write_text("EPOCHS = 2")
    loop = "from .lengths import EPOCHS\nfor x, y in [*loader] * EPOCHS:\n    learn(x, y)"
    write(loop).rename("lab/fit.py")
    assert cli("check", "-m", "lab.fit", "--steps", 20, "--json").json["steps"] == 20


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["train.py", "--batch-size", 8], "own batch size"),
        (["train.py", "--maximize"], "--score"),
        (["digits", "--score", "loss"], "for scripts"),
        (["train.py", "--optimizers", "train:Mine"], "would run its training"),
        (["-m", "not.there"], "no module"),
        (["train.py", "-m", "train"], "one TARGET"),
    ],
)
def test_a_flag_that_would_be_ignored_is_refused(cli, checkpointing, flags, words):
    ended = cli("recommend", *flags)
    assert (ended.code, words in ended.err) == (2, True), ended.err


@pytest.mark.parametrize(
    ("optimizer", "lr", "rates"),
    [
        ("muon", 0.01, [0.01 * (61 - step) / 57 for step in range(10, 61, 10)]),
        ("current", 0.06, [0.06, 0.06, 0.03, 0.03, 0.015, 0.0015]),
        ("schedule-free-adamw", 0.01, [0.01 * (61 - step) / 57 for step in range(10, 61, 10)]),
    ],
)
def test_checkpoints_resume_exactly_and_logs_show_the_true_rate(script, project, optimizer, lr, rates):
    job = script(RESUMES, epochs=6)
    whole = job.train(optimizer, lr=lr)
    assert whole.numbers("group") == whole.numbers("scheduler") == pytest.approx(rates)
    state = torch.load(project / "2.pt")[1]["state"]
    assert len(state) == 6
    assert (set(state[0]) == {"momentum_buffer"}) == (optimizer == "current")
    assert job.train(optimizer, ["resume"], lr=lr).score == whole.score
    assert job.probe(optimizer, lr=lr).score == pytest.approx(whole.score, rel=1e-5)


def test_a_rate_that_is_set_by_hand_is_logged_as_it_was_used(script):
    job = script(
        """
        def main():
            for step, (x, y) in enumerate([*loader] * 2):
                lr = 0.02 / (1 + step)
                for group in optimizer.param_groups:
                    group["lr"] = lr
                learn(x, y)
                print("used", lr)
        main()
        """,
        steps=20,
    )
    assert job.train("adamw").numbers("used")[:3] == pytest.approx([0.01, 0.01, 0.01 * 18 / 19])
    assert job.train(lr=0.06).numbers("used")[:3] == pytest.approx([0.06, 0.03, 0.02])


SHARES_OUT = """
    rank, world = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if world > 1:
        torch.distributed.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model)
    share = slice(None) if "whole" in sys.argv else slice(rank, None, world)
    for step in range(60):
        rows = torch.randint(320, (32,))[share]
        learn(X[rows], Y[rows])
    loss = evaluate()
    if not rank:
        print("val loss", loss)
"""


def test_two_processes_reproduce_a_probe(script, project, monkeypatch):
    job = script(SHARES_OUT, steps=60)
    advice = {"settings": job.settings("muon"), "profile": job.profile, "source": job.source}
    torch.save(advice, project / "advice.pt")
    (project / "launch.py").write_text(
        "import torch\n"
        "from optadvisor.trials.script.real_run import train_script\n"
        "train_script(**torch.load('advice.pt', weights_only=False), steps=None, is_as_probed=True)\n"
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    ended = subprocess.run(
        [*torchrun, "--nproc-per-node=2", "launch.py"], capture_output=True, text=True, timeout=300
    )
    assert ended.returncode == 0, ended.stderr
    assert float(ended.stdout.split()[-1]) == pytest.approx(job.probe("muon").score, rel=1e-3)
    assert "effective batch" not in ended.stderr


def test_a_larger_effective_batch_is_told(script, monkeypatch):
    job = script(SHARES_OUT.replace("if world > 1", "if False"), steps=60)
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "64 examples, where the probes took 32" in job.train("muon", ["whole"]).output
