"""An export builds what was probed, and survives real training loops."""

import ast
import io
import json
import warnings

import pytest
import torch

from optadvisor.catalog.cards import all_cards
from optadvisor.forecast.lineup import baseline_settings, starting_settings
from optadvisor.report.advice import advise
from optadvisor.report.files import export_text
from optadvisor.report.python import python_module
from optadvisor.request import Request
from optadvisor.trials.values import Trial
from optadvisor.verdict.recommendation import recommendation_of

STEPS = 20
GROUPS = "def param_groups(model): return [{'params': model[0].parameters(), 'lr_scale': 0.5}]\n"


class Export:
    def __init__(self, loaded, optimizer, **changes):
        self.loaded, request = loaded, Request(source=loaded.source)
        self.settings = starting_settings(optimizer, request, loaded.profile).changed(**changes)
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
    assert ("from optadvisor" in export.text) == (all_cards()[optimizer].torch_class is None)


@pytest.mark.parametrize("scheduler_first", [False, True])
@pytest.mark.parametrize("optimizer", ["adamw", "muon", "soap", "schedule-free-adamw", "adamw-nag"])
def test_saving_and_going_on_equals_an_unbroken_run(load, optimizer, scheduler_first):
    export = Export(load(), optimizer)
    batches = export.loaded.batches(STEPS)
    unbroken = export.train(*export.fresh(), batches)
    parts, saved = export.fresh(), io.BytesIO()
    before = export.train(*parts, batches[:8])
    torch.save([part.state_dict() for part in parts], saved)
    parts = export.fresh()
    pairs = list(zip(parts, torch.load(io.BytesIO(saved.getvalue()), weights_only=True), strict=True))
    for part, state in reversed(pairs) if scheduler_first else pairs:
        part.load_state_dict(state)
    assert before + export.train(*parts, batches[8:]) == unbroken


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
    assert ("from optadvisor" not in export.text) == uses_torch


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
