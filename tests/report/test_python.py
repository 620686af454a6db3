"""An export builds what was probed, and survives real training loops."""

import ast
import inspect
import json
import re
import subprocess
import symtable
import sys
import types
import warnings
from pathlib import Path

import pytest
import torch
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

from optadvisor import optim
from optadvisor.catalog.cards import all_cards
from optadvisor.forecast.lineup import baseline_settings, usual_settings
from optadvisor.optim.groups import groups_by_name
from optadvisor.report.advice import advise
from optadvisor.report.embedding import embedded
from optadvisor.report.files import export_text
from optadvisor.report.python import python_module
from optadvisor.report.script_edits import script_edits
from optadvisor.request import Request
from optadvisor.slot import Slot
from optadvisor.targets.script.facts import Fact, Understanding
from optadvisor.trials.own import describe_classes
from optadvisor.trials.values import Settings, Trial
from optadvisor.verdict.recommendation import recommendation_of

STEPS = 20
GROUPS = "def param_groups(model): return [{'params': model[0].parameters(), 'lr_scale': 0.5}]\n"


class Export:
    def __init__(self, loaded, optimizer, **changes):
        self.loaded, request = loaded, Request(source=loaded.source)
        known = loaded.profile.candidate(optimizer)
        settings = baseline_settings(loaded.profile) if known.is_baseline else usual_settings(known)
        self.settings = settings.changed(**changes)
        self.advice = advise("a-run", request, loaded.profile, [], [])
        self.text = python_module(self.advice, recommendation_of(self.settings, None, loaded.profile))
        self.module = {}
        exec(self.text, self.module)
        self.configure = self.module["configure_optimizers"]

    def train(self, model, optimizer, scheduler, batches):
        losses = []
        for batch in batches:
            optimizer.zero_grad()
            (loss := self.loaded.names["compute_loss"](model, batch)).backward()
            optimizer.step()
            scheduler.step()
            losses.append(loss.item())
        return losses

    def fresh(self, steps=STEPS):
        model = self.loaded.workload.new_model(0)
        return model, *self.configure(model, steps)


@pytest.mark.parametrize("optimizer", all_cards())
def test_the_export_of_a_probes_settings_reproduces_its_curve(load, optimizer):
    loaded = load(GROUPS)
    export = Export(loaded, optimizer)
    (probe,) = loaded.train(Trial(settings=export.settings, steps=STEPS, seed=0))
    model, *rest = export.fresh()
    assert export.train(model, *rest, loaded.batches(STEPS)) == pytest.approx(probe.losses, rel=1e-4)
    held_out = loaded.workload.held_out[:8]
    losses = [loaded.names["compute_loss"](model, batch).item() * len(batch[0]) for batch in held_out]
    assert sum(losses) / sum(len(batch[0]) for batch in held_out) == pytest.approx(probe.score, rel=1e-4)


def test_every_export_trains_and_resumes_exactly_without_optadvisor(load, tmp_path):
    loaded = load()
    (folder := tmp_path / "exports").mkdir()
    for index, optimizer in enumerate(all_cards()):
        text = Export(loaded, optimizer).text
        (folder / f"export_{index}.py").write_text(text, encoding="utf-8")
        tree = ast.parse(text)
        modules = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
        modules |= {node.names[0].name for node in ast.walk(tree) if isinstance(node, ast.Import)}
        assert {module.partition(".")[0] for module in modules} <= {"torch", *sys.stdlib_module_names}
    torch.save([loaded.workload.new_model(0), loaded.batches(STEPS)], folder / "workload.pt")
    program = Path(__file__).with_name("train_exports.py")
    ended = subprocess.run([sys.executable, program], cwd=folder, capture_output=True, text=True)
    assert (ended.stderr, ended.stdout) == ("", f"{len(all_cards())} resumed\n")


def test_no_two_definitions_that_may_be_embedded_share_a_name():
    names = [f"optadvisor.optim:{found.class_name}" for found in all_cards().values()]
    code = embedded(*names, "optadvisor.optim.watch:LoopWatch", "optadvisor.optim.groups:groups_by_name").code
    tables = (symtable.symtable(ast.unparse(node), "", "exec") for node in ast.parse(code).body)
    defined = [each.get_name() for table in tables for each in table.get_symbols() if each.is_assigned()]
    assert len(defined) == len(set(defined))


def test_an_export_holds_only_what_it_needs_and_the_readers_part_first(load):
    text = Export(load(), "muon").text
    assert inspect.getsource(optim.Muon) in text
    assert "class SOAP" not in text and "def momentum_step_" not in text
    assert [node.name for node in ast.parse(text).body if hasattr(node, "name")][:2] == [
        "configure_optimizers",
        "lightning_optimizers",
    ]


def by_hand(optimizer, scheduler, step):
    scheduler.step()
    optimizer.param_groups[-1]["lr"] = 0.123


@pytest.mark.parametrize(
    ("after_update", "said"),
    [
        (by_hand, "overwritten the learning rate"),
        (lambda optimizer, scheduler, step: None, "never"),
        (lambda optimizer, scheduler, step: step % 2 and scheduler.step(), "once an epoch"),
        (lambda optimizer, scheduler, step: [scheduler.step() for _ in range(4)], "4 times an update"),
        # As when a GradScaler skips updates.
        (
            lambda optimizer, scheduler, step: [scheduler.step() for _ in range({0: 9, 1: 2}.get(step, 1))],
            None,
        ),
    ],
)
def test_a_loop_that_leaves_the_schedule_is_warned_once(load, after_update, said):
    _, optimizer, scheduler = Export(load(), "muon").fresh(steps=200)
    with warnings.catch_warnings(record=True, action="always") as warned:
        for step in range(STEPS):
            optimizer.step()
            after_update(optimizer, scheduler, step)
    assert [said in str(each.message) for each in warned] == ([True] if said else [])


def test_the_schedule_is_silent_for_its_length_then_warns_once_and_holds(load):
    export = Export(load(), "adamw")
    parts, batches = export.fresh(), export.loaded.batches(STEPS)
    with warnings.catch_warnings(action="error"):
        export.train(*parts, batches)
    last = parts[2].get_last_lr()
    with warnings.catch_warnings(record=True, action="always") as warned:
        export.train(*parts, batches)
    assert len(warned) == 1
    assert parts[2].get_last_lr() == last and min(last) > 0


def test_wrapped_models_work_and_other_models_raise(load):
    export = Export(load(), "muon")
    model = export.loaded.workload.new_model(0)
    for wrapped in (
        torch.compile(model, backend="eager"),
        torch.nn.DataParallel(torch.compile(model, backend="eager")),
        torch.nn.Sequential(*map(checkpoint_wrapper, model)),
    ):
        optimizer, _ = export.configure(wrapped)
        assert sum(len(group["params"]) for group in optimizer.param_groups) == 6
    with pytest.raises(ValueError, match="not the ones that were probed"):
        export.configure(model[:3])


def test_lightning_gets_a_dict_that_steps_every_update(load):
    export = Export(load(), "adamw")
    given = export.module["lightning_optimizers"](
        torch.nn.ModuleDict({"net": export.loaded.workload.new_model(0)})
    )
    assert given["lr_scheduler"]["interval"] == "step"
    assert given["lr_scheduler"]["scheduler"].steps == 120


def test_lightning_sets_the_length_and_validates_and_saves_the_averaged_weights(load, tmp_path):
    import lightning

    export, validated = Export(load(), "schedule-free-adamw"), []
    batches = export.loaded.batches(4)

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = export.loaded.workload.new_model(0)

        def training_step(self, batch):
            return export.loaded.names["compute_loss"](self.net, batch)

        def validation_step(self, batch):
            validated.append(self.net[0].weight.clone())

        def configure_optimizers(self):
            return export.module["lightning_optimizers"](self)

    saving = lightning.pytorch.callbacks.ModelCheckpoint(
        tmp_path, "{step}", every_n_train_steps=6, save_top_k=-1
    )
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        accelerator="cpu", max_epochs=3, num_sanity_val_steps=0, callbacks=[saving], **quiet
    )
    loader = torch.utils.data.DataLoader(batches, batch_size=None)
    trainer.fit(Module(), loader, torch.utils.data.DataLoader(batches[:1], batch_size=None))
    assert trainer.lr_scheduler_configs[0].scheduler.steps == 12

    model, optimizer, scheduler = export.fresh(steps=12)
    averages = {}
    for step, batch in enumerate(batches * 3, start=1):
        export.train(model, optimizer, scheduler, [batch])
        optimizer.eval()
        averages[step] = model[0].weight.clone()
        optimizer.train()
    saved = torch.load(tmp_path / "step=6.ckpt")["state_dict"]["net.0.weight"]
    torch.testing.assert_close([*validated, saved], [averages[step] for step in (4, 8, 12, 6)])


@pytest.mark.parametrize(("optimizer", "uses_torch"), [("adamw", False), ("adagrad", True)])
def test_sparse_gradients_get_a_class_that_takes_them(load, optimizer, uses_torch):
    loaded = load(
        """
        def make_model(): return nn.Sequential(nn.Embedding(6, 4, sparse=True), nn.Linear(4, 1))
        def compute_loss(m, b): return (m(b[0].argmax(1)) - b[1]).square().mean()
        """
    )
    export = Export(loaded, optimizer)
    (probe,) = loaded.train(Trial(settings=export.settings, steps=STEPS, seed=0))
    assert export.train(*export.fresh(), loaded.batches(STEPS)) == pytest.approx(probe.losses, rel=1e-4)
    assert ("class RuleOptimizer" not in export.text) == uses_torch


def test_the_users_own_set_up_is_called_not_copied(load):
    loaded = load(
        "def configure_optimizers(model, steps): return torch.optim.SGD(model.parameters(), lr=0.07)"
    )
    export = Export(loaded, "current")
    assert export.settings == baseline_settings(loaded.profile)
    model, optimizer, scheduler = export.fresh()
    export.train(model, optimizer, scheduler, loaded.batches(3))
    assert (type(optimizer), optimizer.param_groups[0]["lr"]) == (torch.optim.SGD, 0.07)


def test_loop_requirements_are_in_the_header_and_the_json(load):
    export = Export(load("ACCUMULATE = 2\nCLIP_GRAD_NORM = 0.5"), "schedule-free-adamw")
    header = " ".join(line[2:] for line in export.text.splitlines() if line.startswith("# "))
    assert all(said in header for said in ("2 batches", "norm to 0.5", "optimizer.eval()"))
    content = json.loads(export_text(export.advice, ".json"))
    assert (content["schema"], content["steps"]) == (1, 120)
    assert content["recommendation"]["loop_requirements"] == {
        "batch_size": 16,
        "accumulate": 2,
        "clip_grad_norm": 0.5,
    }


def test_the_users_text_stays_text(load):
    nasty = "\"\"\"'''\\\nraise SystemExit\n#"
    loaded = load(
        f"from collections import OrderedDict\n"
        f"def make_model(): return nn.Sequential(OrderedDict({{{nasty!r}: nn.Linear(6, 1)}}))"
    )
    loaded.source = loaded.source.model_copy(update={"target": f"/data/{nasty}.py"})
    export = Export(loaded, "adamw")
    assert not any(isinstance(node, ast.Raise) for node in ast.parse(export.text).body)
    assert len(export.fresh()[1].param_groups) == 2


def test_the_users_own_class_is_taken_from_their_running_script(load, monkeypatch):
    loaded = load(
        """
        class Muon(torch.optim.Adam): pass
        def candidates(model): return {"mine": Muon(model.parameters(), 0.02, (0.5, 0.9))}
        """
    )
    export = Export(loaded, "adamw")
    arguments = {"lr": 0.01, **loaded.profile.candidate("mine").probe.settings}
    settings = Settings(optimizer="mine", hyperparameters=arguments)
    exec(python_module(export.advice, recommendation_of(settings, None, loaded.profile)), export.module)
    export.configure = export.module["configure_optimizers"]
    (probe,) = loaded.train(Trial(settings=settings, steps=STEPS, seed=0))
    assert export.train(*export.fresh(), loaded.batches(STEPS)) == pytest.approx(probe.losses, rel=1e-4)

    script = types.ModuleType("__main__")
    script.__file__ = str(loaded.source.path)
    exec(loaded.source.path.read_text(), vars(script))
    monkeypatch.setitem(sys.modules, "__main__", script)
    monkeypatch.delitem(sys.modules, "model", raising=False)
    assert type(export.configure(script.make_model())[0]) is script.Muon
    assert "model" not in sys.modules


def test_a_scripts_edits_name_its_lines_and_fit_a_model_in_parts():
    lines = {"Optimizer": 7, "Scheduler": 8, "Rate set by hand": 12}
    replaced = [Fact(label=label, text="", file="train.py", line=line) for label, line in lines.items()]
    edits = script_edits(Understanding(replaced=replaced, parts=("encoder", "scale")))
    assert [re.findall(r"^(\w+).* line (\d+) of train.py", edit)[0] for edit in edits[1:4]] == [
        ("Replace", "7"),
        ("Remove", "8"),
        ("Remove", "12"),
    ]
    encoder, scale = (
        torch.nn.Linear(2, 2, bias=False).requires_grad_(False),
        torch.nn.Parameter(torch.ones(1)),
    )
    given = re.findall(r"configure_optimizers\((.*)\)`", edits[1])[0]
    model = eval(given, {"torch": torch, "encoder": encoder, "scale": scale})
    (group,) = groups_by_name(model, [{"params": ["encoder.weight", "scale"]}], may_be_frozen=True)
    assert list(map(id, group["params"])) == [id(encoder.weight), id(scale)]


@pytest.mark.parametrize(
    "name", ["timm.optim:Adan", *(f"pytorch_optimizer:{name}" for name in ("MADGRAD", "RAdam", "Ranger"))]
)
def test_a_class_of_another_library_is_exported_as_it_was_probed(load, name):
    loaded = load()
    own = describe_classes(Slot("cpu", lambda note: None), loaded.source, [name])
    loaded.profile = loaded.profile.model_copy(update={"own_candidates": own})
    export = Export(loaded, name, lr=0.003)
    (probe,) = loaded.train(Trial(settings=export.settings, steps=STEPS, seed=0))
    assert export.train(*export.fresh(), loaded.batches(STEPS)) == pytest.approx(probe.losses, rel=1e-4)
