"""Every screen at both sizes. After a change, look at the new pictures: pytest --snapshot-update."""

import math

import pytest

from tests.tui.fakes import (
    LARGE,
    SMALL,
    FakeCore,
    app_with,
    screen_text,
    sees,
    stored_advice,
    to_guide,
    to_plan,
    to_race,
    to_result,
)

MODULE = '''"""Optimizer settings from optadvisor."""

import torch


def configure_optimizers(model, steps=600):
    # A fixed text, so that the picture shows the screen and not the exporter.
    return torch.optim.AdamW(model.parameters(), lr=0.024), None
'''
TO_UNSTABLE = ("enter", "enter", "enter")
# The way there, the keys to press after it, and what shows that the screen is complete.
SCREENS = {
    "choose": (None, (), "digits"),
    "files": (None, ("f",), "train [2].py"),
    "starter": (None, ("n",), "Template"),
    "runs": (None, ("r",), "Run 2027"),
    "check": (None, ("enter",), "is ready to race"),
    "catalogue": (None, ("o", "y", "o"), "(yogi)"),
    "help": (None, ("question_mark",), "Keys"),
    "guide": (to_guide, ("enter",), "Question 2"),
    "answer": (to_guide, ("g",), "start with"),
    "diagnose": (to_guide, (*TO_UNSTABLE, "end", "enter", *"a.csv", "enter"), "Use this answer"),
    "plan": (to_plan, (), "Expected time"),
    "race": (to_race, (), "12 s left"),
    "result": (to_result, ("down",), "Smallest change: keep"),
    "evidence": (to_result, ("right", "right"), "80% range"),
    "train": (to_result, ("g",), "Train for real"),
    "unconfirmed-light": (to_result, ("t", "p"), "Press c"),
    "rosenbrock": (to_result, ("left",), "minimum"),
    "export": (to_result, ("e",), "import torch"),
}


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "200x50"])
@pytest.mark.parametrize("name", SCREENS)
def test_screen(snap_compare, monkeypatch, folder, name, size):
    monkeypatch.setattr("optadvisor.tui.screens.export.export_text", lambda *_: MODULE)
    (folder / "experiments").mkdir()
    (folder / "train [2].py").touch()
    swings = (f"{step},{2 * 0.98**step + 1 + 0.5 * math.sin(step / 2):.4f}\n" for step in range(200))
    (folder / "a.csv").write_text("step,loss\n" + "".join(swings))
    way, keys, phrase = SCREENS[name]

    async def reach(pilot):
        if way:
            await way(pilot)
        await pilot.press(*keys)
        await sees(pilot, phrase)
        before = None
        while before != (before := screen_text(pilot.app)):  # the footer and the plots settle last
            await pilot.pause(0.25)
            await pilot.pause()

    core = FakeCore(stored_advice("rosenbrock" if name == "rosenbrock" else "digits"), holds=True)
    assert snap_compare(app_with(core), terminal_size=size, run_before=reach)
