import gc

import pytest
from textual.widgets import Input


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An empty working folder and a still cursor."""
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr(Input, "__init__", _without_blinking(Input.__init__))
    return folder


@pytest.fixture(autouse=True)
def rare_collections():
    """Textual makes so many objects that the collector would take much of these tests' time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)
    yield
    gc.set_threshold(*thresholds)


def _without_blinking(initialise):
    def still(self, *arguments, **options):
        initialise(self, *arguments, **options)
        self.cursor_blink = False

    return still
