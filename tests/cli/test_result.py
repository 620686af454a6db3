import sys

import pytest
from rich.text import Text

from optadvisor.cli.result import print_advice
from optadvisor.report.summary import plain_text
from optadvisor.report.tables import forecast_table, probe_tables
from optadvisor.terminal.table import fitted
from tests.tui.fakes import stored_advice, unconfirmed, unmeasured


@pytest.fixture
def on_terminal(monkeypatch, capsys):
    def printed(advice):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        monkeypatch.setenv("COLUMNS", "80")
        print_advice(advice)
        return Text.from_ansi(capsys.readouterr().out).plain

    return printed


def test_a_pipe_gets_plain_text(capsys):
    print_advice(stored_advice())
    assert capsys.readouterr().out == plain_text(stored_advice()) + "\n"


@pytest.mark.parametrize("name", ["digits", "released", "rosenbrock"])
def test_a_terminal_gets_a_table_and_a_plot_within_80_columns(on_terminal, name):
    advice = stored_advice(name)
    shown = on_terminal(advice)
    assert (
        max(len(line) for line in shown.splitlines() if advice.run not in line) <= 80
    )  # commands stay whole
    assert "…" not in shown
    assert " ".join(shown.split()).startswith(advice.headline)
    assert any("\u2800" < mark <= "\u28ff" for mark in shown)
    assert any(
        all(word in line for word in ("lr", "loss", "AUC", "behaviour")) for line in shown.splitlines()
    )
    assert ("●" in shown) == (advice.forecast is not None)


def test_the_widest_cells_still_leave_room_for_the_evidence():
    advice = stored_advice("rosenbrock")
    widest = [entry.model_copy(update={"behavior": "start-dependent"}) for entry in advice.candidates]
    table = fitted(probe_tables(advice.model_copy(update={"candidates": widest}))[0], 80)
    assert {"optimizer", "lr", "score", "auc", "behavior"} <= table.headings.keys()


def test_a_narrow_table_keeps_the_peaks_where_memory_was_limited():
    advice = stored_advice()
    limited = advice.model_copy(update={"request": advice.request.model_copy(update={"memory": 10**9})})
    assert "memory" not in fitted(forecast_table(advice), 70).headings
    assert {"forecast", "chance", "memory"} <= fitted(forecast_table(limited), 70).headings.keys()


def test_every_kind_of_result_prints_and_users_text_stays_text(on_terminal):
    assert "Best rival: Muon" in on_terminal(unconfirmed(stored_advice()))
    shown = on_terminal(
        unmeasured(stored_advice()).model_copy(update={"limits": ("Failed: [/red] :smile: [3, 4]",)})
    )
    assert "Failed: [/red] :smile: [3, 4]" in shown
    assert "Training loss" not in shown
