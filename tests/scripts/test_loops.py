"""Plain loops of many habits: what is understood, and that a probe is the script's own run."""

import pytest

from optadvisor.errors import InputError
from optadvisor.trials.script.jobs import close_scripts
from optadvisor.trials.values import Mismatch

BY_EPOCH = """
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
    for epoch in range(6):
        for x, y in loader:
            learn(x, y)
        scheduler.step()
        print(f"epoch {epoch} val loss {evaluate()}")
"""
BY_HAND = """
    for step in range(61):
        lr = 0.05 * min((step + 1) / 10, 1 - step / 70)
        for group in optimizer.param_groups:
            group["lr"] = lr
        if step % 20 == 0:
            print(f"step {step}: val loss {evaluate()}")
        if step < 60:
            print("used", lr)
            rows = torch.randint(320, (32,))
            learn(X[rows], Y[rows])
"""
LOOPS = {
    "by epoch": BY_EPOCH,
    "rates set by hand": BY_HAND,
    "accumulated, clipped and scaled": """
        optimizer = torch.optim.AdamW(model.parameters(), 0.01, fused=True)
        scaler = torch.amp.GradScaler("cpu", init_scale=2.0**10)
        for epoch in range(12):
            for i, (x, y) in enumerate(loader):
                scaler.scale(mse_loss(model(x), y) / 2).backward()
                if i % 2:
                    scaler.unscale_(optimizer)
                    nn.utils.clip_grad_norm_(model.parameters(), 0.5)
                    scaler.step(optimizer)
                    scaler.update()
                    optimizer.zero_grad()
            print("val loss", evaluate())
    """,
    "two optimizers for one loss": """
        both = [torch.optim.Muon([model[2].weight], 0.02), torch.optim.AdamW(
            [p for p in model.parameters() if p is not model[2].weight], 0.003)]
        for epoch in range(6):
            for x, y in loader:
                mse_loss(model(x), y).backward()
                for each in both:
                    each.step()
                    each.zero_grad()
            print("val loss", evaluate())
    """,
    "a closure, and BatchNorm": """
        model.insert(1, nn.BatchNorm1d(16))
        optimizer = torch.optim.Adam(model.parameters(), 0.01)
        for epoch in range(6):
            for x, y in loader:
                optimizer.step(lambda: (optimizer.zero_grad(), mse_loss(model(x), y).backward()))
        print("val loss", evaluate())
    """,
    "under a guard, with workers and a logger": """
        import logging
        def main():
            logging.basicConfig(level="INFO", force=True)
            batches = DataLoader(loader.dataset, 32, shuffle=True, num_workers=1, persistent_workers=True)
            for epoch in range(6):
                for x, y in batches:
                    learn(x, y)
                logging.info("val loss %s", evaluate())
        if __name__ == "__main__":
            main()
    """,
    "evaluates in training mode": """
        for step, (x, y) in enumerate(batch for _ in range(6) for batch in loader):
            learn(x, y)
            if step % 15 == 14:
                print("val loss", mse_loss(model(X[320:]), Y[320:]).item())
    """,
    "needs every batch of an epoch": """
        for epoch in range(6):
            seen = []
            for x, y in loader:
                learn(x, y)
                seen.append(y)
            assert torch.cat(seen).sum().isclose(Y[:320].sum())
            print("val loss", evaluate())
    """,
}


@pytest.mark.parametrize("code", LOOPS.values(), ids=LOOPS)
def test_a_probe_is_the_scripts_own_run(script, code):
    job = script(code, steps=60)
    plain, muon = job.run().score, job.probe("muon")
    assert job.probe().score == pytest.approx(plain, rel=1e-5)
    assert (muon.steps, len(muon.losses)) == (60, 60)
    assert muon.score == pytest.approx(job.train("muon").score, rel=1e-5)
    assert muon.score != pytest.approx(plain, rel=1e-3)

    # A short one is scored on the weights of its last step, whether or not the frozen steps are computed.
    short = job.probe("adamw", steps=13)
    assert len(short.losses) == 13
    careful = job.profile.script.model_copy(update={"careful": True})
    job.profile = job.profile.model_copy(update={"script": careful})
    assert job.probe("adamw", steps=13).score == short.score


@pytest.mark.parametrize("name", ["rates set by hand", "accumulated, clipped and scaled"])
def test_train_with_the_scripts_own_optimizer(script, name):
    job = script(LOOPS[name], steps=60)
    assert job.train().output == job.run().output
    lr = job.profile.current.lr / 3
    assert job.train(lr=lr).score == pytest.approx(job.probe(lr=lr).score, rel=1e-5)


def test_what_is_understood_and_from_which_line(script):
    job = script(LOOPS["accumulated, clipped and scaled"], epochs=12)
    profile, lines = job.profile, job.source.path.read_text().splitlines()
    assert (profile.steps, profile.steps_per_epoch, profile.batch_size) == (60, 5, 32)
    assert (profile.loop.accumulate, profile.loop.clip_grad_norm) == (2, 0.5)
    assert (profile.current.name, profile.current.lr, profile.current.like) == ("AdamW", 0.01, "adamw")
    assert "loss scaling" in job.facts["Step"].text
    for label, word in {"Optimizer": "AdamW(", "Step": "backward", "Score": "print"}.items():
        assert word in lines[job.facts[label].line - 1]
    assert [group.role for group in profile.groups] == ["hidden", "edge", "vector"]


def test_the_real_schedule_is_squeezed_into_a_probe(script):
    by_hand = [0.05 * min((step + 1) / 10, 1 - step / 70) for step in range(60)]
    for code, rates in (
        (BY_EPOCH, [0.02, 0.01, 0.005]),
        (BY_HAND, [sum(by_hand[at : at + 20]) / 20 for at in (0, 20, 40)]),
    ):
        curve = script(code, steps=60).profile.current.curve
        assert curve.squeezed(3)[0, "lr"] == pytest.approx(rates, rel=0.002)


def test_a_long_runs_scheduler_is_stepped_without_it(script):
    job = script(BY_EPOCH.replace("range(6)", "range(9000)").replace("2, 0.5", "3000, 0.1"), epochs=9000)
    assert job.profile.current.curve.squeezed(3)[0, "lr"] == pytest.approx([0.02, 0.002, 0.0002], rel=0.01)


def test_a_long_run_that_sets_its_rate_by_epoch_is_read_a_batch_an_epoch(script):
    job = script(
        """
        loader, batches = DataLoader(loader.dataset, 1), 0
        for epoch in range(90):
            optimizer.param_groups[0]["lr"] = 0.01 * 0.1 ** (epoch // 30)
            for x, y in loader:
                learn(x, y)
                if (batches := batches + 1) > 1000:
                    os._exit(1)
            print("val loss", evaluate())
        """,
        epochs=90,
    )
    assert (job.profile.steps, job.profile.script.unseen) == (90 * 320, ())
    assert job.profile.current.curve.squeezed(3)[0, "lr"] == pytest.approx([0.01, 0.001, 0.0001])


@pytest.mark.parametrize(
    "reaction",
    ["plateau.step(loss)", "if loss >= best: optimizer.param_groups[0]['lr'] *= 0.1"],
)
def test_frozen_weights_are_not_taken_for_a_plateau(script, reaction):
    job = script(
        f"""
        plateau, best = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0), 1e9
        for epoch in range(6):
            for x, y in loader:
                learn(x, y)
            print("val loss", loss := evaluate())
            {reaction}
            best = min(best, loss)
        """,
        epochs=6,
    )
    assert job.profile.current.curve is None
    assert "follows its score" in " ".join(job.profile.script.unseen)


def test_groups_keep_their_ratios(script):
    groups = "[{'params': model[0].parameters(), 'lr': 0.002}, {'params': model[4].parameters()}]"
    profile = script(f"\n    optimizer = torch.optim.SGD({groups}, 0.02){BY_EPOCH}", epochs=6).profile
    scales = {name: group.lr_scale for group in profile.groups for name in group.names}
    assert scales == {"0.weight": 0.1, "0.bias": 0.1, "4.weight": 1, "4.bias": 1}


def test_loose_tensors_and_several_modules_are_named(script):
    job = script(
        """
        head, gain = nn.Linear(1, 1), torch.ones(1, requires_grad=True)
        optimizer = torch.optim.Adam([*model.parameters(), *head.parameters(), gain])
        for epoch in range(30):
            optimizer.zero_grad()
            mse_loss(gain * head(model(X)), Y).backward()
            optimizer.step()
        """,
        epochs=30,
    )
    assert {"model.0.weight", "head.bias", "gain"} <= set(job.profile.script.hosts[0].names)
    assert (job.profile.steps, job.profile.full_batch, job.profile.held_out) == (30, True, "upcoming")
    assert job.probe("adamw", steps=10).score < job.probe(steps=0).score


def test_a_fresh_seed_changes_the_weights_and_the_order_but_not_the_data(script):
    teacher = "\n    Y.copy_(nn.Linear(6, 1)(X).detach())"
    job = script(teacher + BY_EPOCH.replace("{evaluate()}", "{evaluate()} val mae {Y.sum()}"), epochs=6)
    first, again, other = (job.probe(steps=5, seed=seed) for seed in (1, 1, 2))
    assert first.losses == again.losses != other.losses
    assert first.other_scores["val mae"] == other.other_scores["val mae"]
    assert job.probe(steps=0, seed=1).score != job.probe(steps=0, seed=2).score


def test_a_scale_model_trains_on_a_part_of_the_data(script):
    job = script(
        """
        seen = set()
        for epoch in range(6):
            for x, y in loader:
                learn(x, y)
                seen.update(y.flatten().tolist())
            print("val loss", evaluate(), "val error", len(seen))
        """,
        epochs=6,
    )
    assert job.profile.smallest_fraction < 0.5
    assert job.probe(steps=30, fraction=0.5).other_scores["val error"] == pytest.approx(160, abs=12)
    assert "cannot be subset" in script(BY_HAND, steps=60).profile.script.unseen[0]


def test_divergence_is_told_from_failure(script):
    job = script(BY_EPOCH + "        assert math.isfinite(evaluate())", epochs=6)
    assert job.probe(lr=1e6).status == "diverged"


@pytest.mark.parametrize("means", ["overlay", "mirror"])
def test_an_edit_is_noticed_and_nothing_else_is_taken_for_one(script, write, monkeypatch, means):
    monkeypatch.setenv("OPTADVISOR_ISOLATION", means)
    job = script(BY_EPOCH + "        torch.save(model.state_dict(), 'last.pt')\n", epochs=6)
    assert [job.probe(steps=12).status for _ in range(2)] == ["ok", "ok"]
    assert [path.name for path in job.source.path.parent.iterdir()] == ["train.py"]
    close_scripts()
    write(BY_EPOCH + "    # edited")
    assert isinstance(job.probe(), Mismatch)


def test_a_script_that_needs_torchrun_gets_a_group_of_one(script):
    start = "\n    torch.distributed.init_process_group('gloo')\n    model = nn.parallel.DistributedDataParallel(model)"
    job = script(start + BY_EPOCH, epochs=6)
    assert job.profile.script.hosts[0].names[0] == "0.weight"
    assert job.probe("adamw", steps=12).status == "ok"


SCORES = {
    "the digits that were not printed": (
        "loss = evaluate(); print(f'Test set: Average loss: {loss:.1f}')",
        {},
    ),
    "no print": ("evaluate()", {}),
    "a running mean": ("loss = evaluate(); print(f'Test: [3/3] Loss 9.9 ({loss})')", {}),
    "a bar": ("print('1it/s val_loss=9', end='\\r'); print(f'1it/s val_loss={evaluate()}', end='\\r')", {}),
    "a label that was given": ("print('quality:', evaluate(), 'val loss 7')", {"score": "quality"}),
}


def test_the_score_is_the_scripts_own(script):
    expected = script(BY_EPOCH, epochs=6).probe(steps=14).score
    for name, (statement, options) in SCORES.items():
        code = BY_EPOCH.replace('print(f"epoch {epoch} val loss {evaluate()}")', statement)
        assert script(code, epochs=6, **options).probe(steps=14).score == pytest.approx(expected), name


def test_an_accuracy_is_maximized(script):
    job = script(BY_EPOCH.replace("val loss {evaluate()}", "test acc {1 / (1 + evaluate())}"), epochs=6)
    assert (job.profile.maximize, job.profile.score_name) == (True, "test acc")
    assert -1 < job.probe().score < job.probe(steps=0).score


REFUSED = {
    "a GAN": (
        """
        critic = nn.Linear(1, 1)
        theirs = torch.optim.Adam(critic.parameters())
        for x, y in loader:
            print("dueling")
            critic(model(x).detach()).mean().backward()
            theirs.step()
            learn(x, y)
        """,
        {},
        ["GAN", "dueling"],
    ),
    "no step": ("print('only talk')", {}, ["without taking", "only talk"]),
    "an early exit": ("print('no data'); sys.exit(4)", {}, ["sys.exit(4)", "no data"]),
    "a hard exit": ("print('farewell'); os._exit(0)", {}, ["died", "farewell"]),
    "argparse": (
        "import argparse; argparse.ArgumentParser().parse_args(['-x'])",
        {},
        ["`--`", "unrecognized"],
    ),
    "an error": ("1 / 0", {}, ["ZeroDivisionError", "line 26"]),
    "two stages": (
        BY_EPOCH + "        optimizer = torch.optim.Adam(model.parameters())",
        {"epochs": 6},
        ["another optimizer", "10 steps"],
    ),
    "its own processes": ("torch.multiprocessing.spawn(print, nprocs=2)", {}, ["several processes"]),
    "a shorter run": (BY_EPOCH, {"epochs": 20}, ["ends after 60 steps"]),
    "no epochs": (BY_HAND, {"epochs": 2}, ["--steps"]),
    "a label that is not printed": (BY_EPOCH, {"epochs": 6, "score": "bleu"}, ["'bleu'", "'val loss'"]),
    "an unnamed score": (
        BY_EPOCH.replace("val loss {evaluate()}", "hits {torch.no_grad()(model)(X).mean()}"),
        {"epochs": 6},
        ["--score", "'hits'"],
    ),
}


@pytest.mark.parametrize(("code", "options", "words"), REFUSED.values(), ids=REFUSED)
def test_a_script_that_cannot_race(script, code, options, words):
    with pytest.raises(InputError) as refusal:
        script(code, **options)
    assert all(word in str(refusal.value) for word in words), refusal.value
