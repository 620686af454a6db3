"""Every way through the app, on a core that replays a stored race."""

import json
import subprocess
import sys

import pytest
from textual.widgets import Input, SelectionList

from optadvisor.errors import AdvisorError, InputError
from optadvisor.request import Budget
from optadvisor.tui.draft import Checked, Draft, Target
from optadvisor.tui.screens.check import parse_length
from optadvisor.tui.screens.export import Choice
from tests.tui.fakes import (
    LARGE,
    FakeCore,
    app_with,
    drive,
    flowing_text,
    screen_text,
    sees,
    stored_advice,
    to_guide,
    to_plan,
    to_race,
    to_result,
    unmeasured,
)

RUN = stored_advice().run
MODEL = "make_model = train_dataloader = compute_loss = print\n"


def walks(script=None, *, size=(80, 24), holds=False):
    """Turn `async def test(pilot, core, folder)` into a test."""

    def test(folder):
        core = FakeCore(holds=holds)
        drive(app_with(core), lambda pilot: script(pilot, core, folder), size)

    return test if script else lambda script: walks(script, size=size, holds=holds)


def fill(pilot, name, text):
    pilot.app.screen.query_one(f"#{name}", Input).focus().value = text


@walks(holds=True)
async def test_enter_alone_reaches_the_result_and_does_nothing_in_the_race(pilot, core, folder):
    await pilot.press("enter")
    await sees(pilot, "is ready to race")
    await pilot.press("enter")
    await sees(pilot, "Question 1 of 7")
    await pilot.press(*["enter"] * 7)
    await sees(pilot, "Expected time")
    await pilot.press("enter", "enter", "enter")
    await sees(pilot, "12 s left", "LAMB: it trailed")
    await pilot.press("enter")
    assert not core.stop.is_set()
    assert [call[0] for call in core.calls] == ["check", "start"]
    assert core.calls[1][1].command() == "optadvisor recommend digits --regime minibatch"
    core.finish.set()
    await sees(pilot, core.advice.headline, core.advice.confidence, "chance better")
    await pilot.press("enter")
    await sees(pilot, core.advice.headline)
    assert not list(folder.iterdir())


@walks(size=LARGE)
async def test_the_mouse_alone_reaches_a_saved_file(pilot, core, folder):
    await pilot.click("OptionList", offset=(8, 3))
    await sees(pilot, "is ready to race")
    for target, phrase in [
        ("#go_on", "Question 1"),
        ("#finish", "Expected time"),
        ("#start", "against learning rate"),
        ("#export", "def configure_optimizers"),
        ("#save", "Wrote optimizer.py"),
    ]:
        await pilot.click(target)
        await sees(pilot, phrase)
    assert f"lr={core.advice.recommendation.lr}" in (folder / "optimizer.py").read_text()


@walks
async def test_the_shortlist_follows_the_answers_and_going_back_keeps_them(pilot, core, folder):
    await to_guide(pilot)
    await pilot.press("enter")
    await sees(pilot, "Filled in from the model")
    assert "LAMB" not in screen_text(pilot.app)
    await pilot.press("down")
    await sees(pilot, "LAMB, LARS")
    await pilot.press("enter", "escape")
    await sees(pilot, "Question 2", "LAMB, LARS")
    await pilot.press("g")
    await sees(pilot, "start with LAMB")
    assert pilot.app.parting_words.endswith("optadvisor guide --regime large-batch")
    await pilot.press("enter")
    await sees(pilot, "Expected time")


@walks
async def test_the_guide_needs_no_model_and_refuses_a_loss_without_gradients(pilot, core, folder):
    await pilot.press("end", "up", "enter")
    await sees(pilot, "Question 1")
    await pilot.press("up", "enter", "enter")
    await sees(pilot, "None of these optimizers fits")
    await pilot.press("escape", "up", "enter", "s")
    await sees(pilot, "start with AdamW")
    await pilot.press("enter")
    await sees(pilot, "Built-in probes")
    assert core.calls == []


@pytest.mark.parametrize(
    ("facts", "regime"),
    [
        ({"sparse_gradients": True}, "sparse"),
        ({"batch_size": 4096}, "large-batch"),
        ({"batch_size": 4096, "full_batch": True}, None),
    ],
)
def test_the_model_fills_in_the_regime(facts, regime):
    advice = stored_advice()
    draft = Draft(Checked(advice.request.source, advice.profile.model_copy(update=facts)))
    assert draft.answers().regime == regime
    draft.said["regime"] = None
    assert draft.answers().regime is None


@walks
async def test_a_log_answers_whether_training_is_unstable(pilot, core, folder):
    (folder / "my [run].csv").write_text(
        "loss\n" + "".join(f"{1 / at}\n" for at in range(1, 60)) + "nan\n" * 9
    )
    await to_guide(pilot)
    await pilot.press("enter", "enter", "enter", "end", "enter")
    fill(pilot, "logs", "absent.csv")
    await pilot.press("enter")
    await sees(pilot, "absent.csv")
    fill(pilot, "logs", "my [run].csv")
    await pilot.press("enter")
    await sees(pilot, "Yes, it is diverged")
    await pilot.press("enter")
    await sees(pilot, "Question 5", "RAdam")
    assert pilot.app.visit.draft.answers().unstable


@walks
async def test_a_file_without_a_length_is_asked_for_one(pilot, core, folder):
    (folder / "[bold]net.py").write_text(MODEL)
    core.profile = core.profile.model_copy(update={"steps": None})
    await pilot.press("f")
    await sees(pilot, "[bold]net.py")
    await pilot.press("down", "enter")
    await sees(pilot, "How long is the real run?")
    await pilot.press("enter", *"x", "enter")
    await sees(pilot, "'x' is not a length")
    fill(pilot, "length", "3,000")
    await pilot.press("enter")
    await sees(pilot, "Question 1", "[bold]net.py")
    checked = pilot.app.visit.draft.checked
    assert (checked.source.steps, checked.profile.steps, len(core.calls)) == (3000, 3000, 1)


def test_a_script_is_asked_for_its_score_and_not_for_a_batch_size(folder):
    (folder / "train.py").write_text("loss.backward()\n")
    core = FakeCore()

    async def script(pilot):
        await sees(pilot, "train.py is ready to race", "Score", "lower is better")
        assert "Batch size" not in screen_text(pilot.app)
        fill(pilot, "score", "accuracy")
        pilot.app.screen.query_one("Select").value = True
        await pilot.press("enter")
        await sees(pilot, "is ready to race")
        await pilot.press("enter")
        await sees(pilot, "Question 1")
        command = pilot.app.visit.draft.request().command()
        assert "--score accuracy --maximize" in command

    drive(app_with(core, Target("train.py")), script)


def test_lengths_are_read_as_people_write_them():
    assert parse_length("12 000 steps") == parse_length("12_000") == (12_000, None)
    assert parse_length("2.5 Epochs") == (None, 2.5)
    for text in ("2,5", "1.5", "-3", "ten"):
        with pytest.raises(InputError, match="is not a length"):
            parse_length(text)


@walks
async def test_a_probe_asks_for_its_argument_before_it_loads(pilot, core, folder):
    await pilot.press("down", "enter")
    await sees(pilot, "steepness")
    assert core.calls == []
    await pilot.press("1", "0", "enter")
    await sees(pilot, "is ready to race")
    assert core.calls[0][1].arguments == ("--b=10",)


def test_a_fault_shows_its_line_and_can_be_tried_again(folder):
    (folder / "model.py").write_text("STEPS = 10\ndef broken(:\n")

    async def script(pilot):
        await sees(pilot, "SyntaxError", "press r to try again")
        assert "line2" in "".join(flowing_text(pilot.app).split())
        (folder / "model.py").write_text(MODEL)
        await pilot.press("r")
        await sees(pilot, "model.py is ready to race")

    drive(app_with(FakeCore(), Target("model.py")), script)


@walks
async def test_a_starter_replaces_nothing_and_a_typed_path_opens(pilot, core, folder):
    (folder / "model.py").write_text(MODEL)
    await pilot.press("n", "enter")
    await sees(pilot, "already exists")
    fill(pilot, "path", "new.py")
    await pilot.press("enter")
    await sees(pilot, "new.py is ready to race")
    assert "def make_model" in (folder / "new.py").read_text()
    assert (folder / "model.py").read_text() == MODEL
    await pilot.press("escape", "f", "backspace")
    for path, phrase in [("absent", "There is no file"), ("project/model.py", "model.py is ready")]:
        fill(pilot, "path", path)
        await pilot.press("enter")
        await sees(pilot, phrase)


@walks
async def test_all_of_the_plan_can_be_changed(pilot, core, folder):
    await to_plan(pilot)
    fill(pilot, "budget", "soon")
    await pilot.press("enter", "enter")
    await sees(pilot, "'soon' is not a budget")
    for name, text in {"budget": "3x", "device": "cpu", "cluster": "local", "seed": "7"}.items():
        fill(pilot, name, text)
    pilot.app.screen.query_one("Select").value = "speed"
    pilot.app.screen.query_one(SelectionList).focus()
    await sees(pilot, "about 12 s")
    await pilot.press("home", "space")
    await sees(pilot, "your own", "Racing: Muon")
    await pilot.press("a")
    await sees(pilot, "automatic", "Racing: AdamW")
    await pilot.press("home", "down", "space")
    await pilot.click("#start")
    await sees(pilot, "Verdict")
    assert core.cluster == "local"
    assert core.calls[-2][2] == "cpu"  # it was timed again there
    assert pilot.app.visit.draft.command(core.calls[-1][1]) == (
        "optadvisor recommend digits --cluster local --regime minibatch --budget 3x --priority speed "
        "--optimizers adamw,schedule-free-adamw,soap,lamb --seed 7 --device cpu"
    )


@walks(holds=True)
async def test_a_stopped_race_keeps_its_result_and_resumes(pilot, core, folder):
    await to_race(pilot)
    await pilot.press("s")
    await sees(pilot, "Stopped early", core.advice.headline)
    assert f"--resume {RUN}" in pilot.app.parting_words
    await pilot.press("r")
    await sees(pilot, "12 s left")
    await pilot.press("question_mark")
    core.finish.set()  # it ends behind the help
    await pilot.pause(0.2)
    await pilot.press("escape")
    await sees(pilot, "Verdict", "Race on")
    assert core.calls[-1] == ("resume", RUN, None)
    await pilot.press("escape")
    await sees(pilot, "Start the race")


@walks
async def test_a_race_that_fails_or_stops_while_loading_goes_back_to_the_plan(pilot, core, folder):
    await to_plan(pilot)
    core.is_loading = True
    await pilot.press("enter")
    await sees(pilot, "Stop early")
    await pilot.press("escape")
    await sees(pilot, "Start the race")
    core.is_loading, core.fault = False, AdvisorError("shape [/3] is \x1b[31mwrong\x1b[2J")
    await pilot.click("#start")
    await sees(pilot, "shape [/3] is wrong", "Try again")
    core.fault = None
    await pilot.press("r")
    await sees(pilot, "Verdict")
    assert core.calls[-1] == ("resume", RUN, None)


@walks
async def test_another_priority_ranks_again_and_its_leader_can_be_confirmed(pilot, core, folder):
    await to_result(pilot)
    await pilot.press("c", "p")
    await sees(pilot, "Keep the default", "Best rival: Muon", "Press c to try Muon")
    assert core.calls == [("rank", "speed")]
    await pilot.press("c")
    await sees(pilot, "Verdict: switch")
    assert core.calls[-1] == ("confirm", RUN, "speed")


@walks
async def test_the_tabs_hold_the_evidence(pilot, core, folder):
    await to_result(pilot)
    for phrase in ("The forecast comes from", "80% range", "best probe of", "flat is forgiving"):
        await pilot.press("right")
        await sees(pilot, phrase, core.advice.headline)
    await pilot.click("#tab-evidence")
    await sees(pilot, "80% range")
    await pilot.press("end")
    await sees(pilot, "The loss falls from")


@walks
async def test_the_chosen_option_is_what_is_exported_verified_and_trained(pilot, core, folder):
    (folder / "weights.pt").write_text("mine")
    smallest = core.advice.options[1].recommendation
    await to_result(pilot)
    await pilot.press("down")
    await sees(pilot, core.advice.alternatives[0])
    await pilot.press("e", "f", "s")
    await sees(pilot, "Wrote optimizer.json")
    assert json.loads((folder / "optimizer.json").read_text())["recommendation"] == smallest.model_dump(
        mode="json"
    )
    await pilot.press("escape", "v")
    await sees(pilot, "25 min")
    assert not core.calls
    await pilot.press("enter")
    await sees(pilot, "Verdict")
    assert core.calls == [("verify", RUN, "smallest-change")]
    await pilot.press("down", "g", "enter", "g")  # Enter alone must not start the real run
    await sees(pilot, "Train for real")
    assert pilot.app.then == ()
    fill(pilot, "weights", "weights.pt")
    await pilot.press("enter")
    await sees(pilot, "already exists")
    fill(pilot, "weights", "new.pt")
    await pilot.press("enter")
    assert pilot.app.then == ("train", RUN, "--option", "smallest-change", "-o", "new.pt")


@walks
async def test_a_run_of_the_first_release_shows_and_exports(pilot, core, folder):
    core.advice = stored_advice("released")
    await to_result(pilot)
    await sees(pilot, core.advice.confidence, core.advice.reasons[0])
    await pilot.press("right")
    await sees(pilot, "Settings for your 600 steps")
    await pilot.press("e", "s")
    await sees(pilot, "Wrote optimizer.py")


@walks
async def test_an_unmeasured_run_can_be_given_more_budget(pilot, core, folder):
    core.advice = unmeasured(core.advice)
    await to_result(pilot)
    await sees(pilot, "Best guess, not proven", "Press m")
    assert "Curves" not in screen_text(pilot.app)
    core.advice = stored_advice()
    await pilot.press("m", "x", "enter")
    await sees(pilot, "is not a budget", "30x 2 min ±5% 90%")
    fill(pilot, "budget", "20x")
    await pilot.press("enter")
    await sees(pilot, "Verdict: switch")
    assert core.calls == [("resume", RUN, Budget(runs=20))]


@walks
async def test_a_stored_run_opens_or_if_it_has_no_result_resumes(pilot, core, folder):
    await pilot.press("r")
    await sees(pilot, "[big]/model.py")
    await pilot.press("enter")
    await sees(pilot, core.advice.headline)
    await pilot.press("escape")
    await sees(pilot, "[big]/model.py")
    await pilot.press("down", "down")
    await sees(pilot, "damaged: [/bold]")
    await pilot.press("up", "enter")
    await sees(pilot, "Verdict")
    assert core.calls == [("resume", "begun", None)]


@walks
async def test_exports_are_saved_or_copied_and_replace_only_when_told_to(pilot, core, folder):
    (folder / "optimizer.json").write_text("mine")
    await to_result(pilot)
    await pilot.press("e", "x")
    assert pilot.app.clipboard == "optadvisor recommend digits --budget 3x"
    pilot.app.screen.query_one("#optimizer").value = Choice("lamb")
    await pilot.press("f", "c")
    await sees(pilot, '"optimizer": "lamb"', "Copied")
    assert json.loads(pilot.app.clipboard)["recommendation"]["optimizer"] == "lamb"
    await pilot.press("s")
    await sees(pilot, "already exists")
    await pilot.press("enter")
    await sees(pilot, "Copy the command")
    assert (folder / "optimizer.json").read_text() == "mine"
    await pilot.press("s", "tab", "enter")
    await sees(pilot, "Wrote optimizer.json")
    assert (folder / "optimizer.json").read_text() == pilot.app.clipboard
    for name, phrase in [("notes.txt", "must end in"), ("mine.html", "Wrote mine.html")]:
        fill(pilot, "path", name)
        await pilot.press("enter")
        await sees(pilot, phrase)
    assert "<svg" in (folder / "mine.html").read_text()


@walks
async def test_the_palette_offers_the_keys_and_the_theme_is_remembered(pilot, core, folder):
    await to_result(pilot)
    await pilot.press("ctrl+p", *"expo")
    await sees(pilot, "Save or copy the settings")
    await pilot.press("enter")
    await sees(pilot, "Copy the command")
    await pilot.press("t", "o", *"lio")
    await sees(pilot, "Lion (lion)")
    assert not app_with().current_theme.dark
    await pilot.press("escape", "ctrl+p", *"over")
    await sees(pilot, "Choose another model")
    await pilot.press("enter")
    await sees(pilot, "Built-in probes")


@walks
async def test_keys_that_arrive_in_a_burst_open_and_close_one_screen(pilot, core, folder):
    await pilot.pause()
    choose = pilot.app.screen
    for _ in range(3):
        choose.action_take("digits")
    await sees(pilot, "is ready to race")
    check = pilot.app.screen
    check.action_go_on()
    await sees(pilot, "Question 1")
    guide = pilot.app.screen
    for _ in range(3):
        guide.action_back()
    assert pilot.app.screen_stack[1:] == [check]


def test_the_first_screen_imports_nothing_heavy():
    code = "import sys, optadvisor.cli.walkthrough, optadvisor.tui.app; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "torch", "matplotlib"} & set(modules.split())


def test_without_a_terminal_it_names_recommend(cli):
    ended = cli("digits")
    assert (ended.code, ended.out) == (2, "")
    assert "optadvisor recommend" in ended.err
