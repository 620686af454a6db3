"""The app with real workers."""

import os
import select
import struct
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import psutil
import pytest

from optadvisor.store.runs import list_runs
from optadvisor.tui.draft import Target
from tests.tui.fakes import PATIENCE, app_with, drive, screen_text, sees

NOISE = "make_model = train_dataloader = compute_loss = print\n"
NOISE += "import os, sys, time\nprint('NOISE' * 9, flush=True)\nos.write(2, b'\\x1b[2JNOISE')\n"
FAULTS = {
    "raise ValueError('[/red] \\x1b[2Jshape [3, 4]')": "[/red] shape [3, 4]",
    "sys.exit('given up')": "given up",
    "os.kill(os.getpid(), 9)": "its process died",
}


def test_a_file_that_prints_raises_exits_crashes_or_hangs_leaves_the_app_whole(folder, capfd):
    before = set(psutil.Process().children())
    model = folder / "[bold]model[1].py"
    model.write_text("(")

    async def script(pilot):
        await sees(pilot, "SyntaxError")
        for line, phrase in FAULTS.items():
            model.write_text(NOISE + line)
            await pilot.press("r")
            await sees(pilot, "try again", "[bold]model[1].py", *phrase.split())
            assert "\x1b" not in screen_text(pilot.app)
        model.write_text(NOISE + "open('hanging', 'w').close()\ntime.sleep(600)")
        await pilot.press("r")
        deadline = time.monotonic() + PATIENCE
        while not (folder / "hanging").exists():
            assert time.monotonic() < deadline
            await pilot.pause(0.3)
        await pilot.press("question_mark")
        await sees(pilot, "The command palette")
        assert set(psutil.Process().children()) - before
        await pilot.press("ctrl+q")

    drive(app_with(target=Target(model.name)), script)
    assert not set(psutil.Process().children()) - before
    assert "NOISE" not in "".join(capfd.readouterr())


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminals")
def test_enter_alone_reaches_a_measured_result_in_a_real_terminal():
    import fcntl
    import termios

    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    app = subprocess.Popen(
        [Path(sysconfig.get_path("scripts"), "optadvisor"), "digits", "--budget", "3x"],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env={**os.environ, "TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"},
    )
    shown, workers = b"", set()

    def press_until(key, phrase):
        nonlocal shown
        deadline = time.monotonic() + 4 * PATIENCE
        while phrase not in shown:
            assert time.monotonic() < deadline, shown[-3000:]
            assert app.poll() is None, shown[-3000:]
            workers.update(psutil.Process(app.pid).children(recursive=True))
            os.write(ours, key)
            pause_ends = time.monotonic() + 0.4
            while time.monotonic() < pause_ends:
                shown += os.read(ours, 1 << 16) if select.select([ours], [], [], 0.1)[0] else b""

    try:
        press_until(b"", b"Batch size")
        press_until(b"\x1b", b"Built-in probes")
        press_until(b"\r", b"Verdict: ")
        os.write(ours, b"q")
        press_until(b"", b"Write the settings")
        assert app.wait(PATIENCE) == 0
    finally:
        app.kill()
        os.close(ours)
        os.close(theirs)
    (run,) = list_runs()
    assert (run.target, run.status) == ("digits", "finished")
    assert run.verdict in ("switch", "keep")
    assert workers
    # A forked worker that has ended is an orphan, which the system reaps in its own time.
    assert not psutil.wait_procs(workers, timeout=PATIENCE)[1]
