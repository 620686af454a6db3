"""Lightning, `Trainer`, accelerate and Hydra, as scripts and as objects."""

import random
import textwrap

import pytest
import torch

import optadvisor
from optadvisor.targets.source import Objects, Source
from optadvisor.trials.script.jobs import close_scripts
from optadvisor.trials.script.objects import apply

pytestmark = pytest.mark.filterwarnings("ignore")

MODULE = """
    class Regression(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = model
        def training_step(self, batch, _):
            return mse_loss(self.net(batch[0]), batch[1])
        def validation_step(self, batch, _):
            self.log("val_loss", mse_loss(self.net(batch[0]), batch[1]))
        def configure_optimizers(self):
            adam = torch.optim.Adam(self.parameters(), 0.003)
            cycle = torch.optim.lr_scheduler.OneCycleLR(adam, 0.003, self.trainer.estimated_stepping_batches)
            return [adam], [{"scheduler": cycle, "interval": "step"}]

    target = Regression()
    trainer = lightning.Trainer(max_epochs=4, accumulate_grad_batches=2, enable_progress_bar=False)
    given = {"train_dataloaders": loader, "val_dataloaders": DataLoader(TensorDataset(X[320:], Y[320:]), 32)}
    def fit():
        trainer.fit(target, **given, ckpt_path=sys.argv[1] if sys.argv[1:] else None)
        print("val loss", evaluate())
"""
TRAINER = """
    class Regression(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = model
        def forward(self, x, labels):
            return {"loss": mse_loss(self.net(x), labels)}

    rows = [{"x": x, "labels": y} for x, y in zip(X, Y)]
    arguments = transformers.TrainingArguments(
        "out", num_train_epochs=2, per_device_train_batch_size=32, learning_rate=0.003, warmup_steps=4,
        save_steps=8, logging_steps=1, disable_tqdm=True, use_cpu=True)
    target = transformers.Trainer(Regression(), arguments, train_dataset=rows[:320], eval_dataset=rows[320:])
    def fit():
        target.train(sys.argv[1] if sys.argv[1:] else None)
        print("val loss", evaluate())
"""
FRAMEWORKS = {
    "lightning": ("import lightning\n", MODULE),
    "trainer": ("import transformers\nfrom transformers import Trainer\n", TRAINER),
}


@pytest.fixture
def framework(setup):
    def code(kind):
        imports, body = FRAMEWORKS[kind]
        return imports + setup + textwrap.dedent(body)

    return code


@pytest.mark.parametrize("kind", FRAMEWORKS)
def test_a_frameworks_script(script, framework, project, kind):
    job = script("fit()", framework(kind))
    assert (job.profile.steps, job.profile.script.framework) == (20, kind)
    assert job.profile.current.lr == 0.003
    assert job.profile.current.curve.last_share < 0.1
    baseline, muon = job.probe(), job.probe("muon")
    assert job.probe("muon", steps=0).score > job.probe("muon", steps=7, fraction=0.5).score > muon.score
    assert [path.name for path in project.iterdir()] == ["train.py"]

    assert baseline.score == pytest.approx(job.run().score, rel=1e-5)
    trained = job.train("muon")
    assert muon.score == pytest.approx(trained.score, rel=1e-5)
    if kind == "trainer":
        rates = [float(text.strip("',")) for text in trained.words_after("'learning_rate':")]
        assert rates[:3] == pytest.approx([0.01, 0.01, 0.01 * 18 / 19], rel=1e-3)
        assert job.train("muon", ["out/checkpoint-8"]).score == trained.score


@pytest.mark.parametrize("kind", FRAMEWORKS)
def test_objects_are_left_as_they_were_and_take_the_advice(surveyed, framework, project, monkeypatch, kind):
    monkeypatch.setattr("sys.argv", ["notebook"])
    exec(framework(kind), names := {"__name__": __name__})
    target, model = names["target"], names["model"]
    given = {"trainer": names["trainer"], **names["given"]} if kind == "lightning" else {}
    before = [weight.clone() for weight in model.parameters()], torch.get_rng_state(), random.getstate()
    files = sorted(project.rglob("*"))

    advice = optadvisor.recommend(target, **given, budget="3x", optimizers="muon", progress=False)
    assert advice.steps == 20
    assert advice.cost.trials > 0 or advice.verdict == "unmeasured"
    assert all(map(torch.equal, before[0], model.parameters()))
    assert torch.equal(before[1], torch.get_rng_state())
    assert (before[2], files) == (random.getstate(), sorted(project.rglob("*")))

    source = Source(target="objects", folder=str(project), kind=kind, in_memory=True)
    job = surveyed(Objects(source, {"target": target, **given}))
    probed = job.probe("muon").score
    advice.apply(target)
    apply(target, job.settings("muon"), job.profile)
    torch.manual_seed(0)
    names["fit"]()
    assert names["evaluate"]() == pytest.approx(probed, rel=1e-5)


def test_a_trainer_can_be_sent_to_a_new_interpreter_as_on_a_gpu(surveyed, framework, project, monkeypatch):
    exec(framework("trainer"), names := {"__name__": "__main__"})
    source = Source(target="objects", folder=str(project), kind="trainer", in_memory=True)
    job = surveyed(Objects(source, {"target": names["target"]}))
    forked = job.probe("muon", steps=8)
    close_scripts()
    monkeypatch.setattr("optadvisor.trials.script.processes.can_fork", lambda: False)
    assert job.probe("muon", steps=8).score == pytest.approx(forked.score)


def test_a_warm_up_that_a_module_sets_by_hand_is_read(script, framework):
    job = script(
        """
        def warm_up(self, epoch, index, adam, closure):
            adam.param_groups[0]["lr"] = 0.01 * min(1, (self.global_step + 1) / 10)
            adam.step(closure=closure)
        Regression.optimizer_step = warm_up
        Regression.configure_optimizers = lambda self: torch.optim.Adam(self.parameters())
        fit()
        """,
        framework("lightning"),
    )
    assert job.profile.current.curve.squeezed(2)[0, "lr"] == pytest.approx([0.0055, 0.01])


def test_a_framework_without_validation_is_scored_by_what_the_script_prints_after(script, framework):
    validated = script("fit()", framework("lightning")).probe(steps=7).score
    job = script("del given['val_dataloaders']; fit()", framework("lightning"))
    assert job.probe(steps=7).score == pytest.approx(validated, rel=1e-5)


def test_lightning_with_no_length_is_not_taken_to_mean_a_thousand_epochs(script, framework):
    code = (
        framework("lightning")
        .replace("max_epochs=4, ", "")
        .replace("self.trainer.estimated_stepping_batches", "99")
    )
    assert script("fit()", code).profile.steps is None


def test_accelerate_under_hydra(script, setup, project):
    (project / "config.yaml").write_text("epochs: 1")
    job = script(
        """
        @hydra.main(config_path=".", config_name="config", version_base=None)
        def main(config):
            accelerator = Accelerator(gradient_accumulation_steps=2, cpu=True)
            decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.1, 20)
            net, sgd, batches, decay = accelerator.prepare(model, optimizer, loader, decay)
            for epoch in range(config.epochs):
                for x, y in batches:
                    with accelerator.accumulate(net):
                        accelerator.backward(mse_loss(net(x), y))
                        sgd.step()
                        decay.step()
                        sgd.zero_grad()
                print("rate", decay.get_last_lr()[0], "val loss", evaluate())
        main()
        """,
        f"import hydra\nfrom accelerate import Accelerator\n{setup}",
        arguments=["epochs=4"],
        epochs=4,
    )
    assert (job.profile.steps, job.profile.loop.accumulate) == (20, 2)
    assert job.probe("adamw", steps=7).status == "ok"
    probed = job.probe("adamw").score
    assert not (project / "outputs").exists()
    trained = job.train("adamw")
    assert trained.score == pytest.approx(probed)
    assert trained.numbers("rate")[0] == pytest.approx(0.01 * 15 / 19)
