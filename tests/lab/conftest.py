import pytest

from optadvisor.execution.inline import InlineExecutor


@pytest.fixture
def opened(monkeypatch):
    """Jobs run in this process. The list gains the arguments of each executor that is opened."""
    calls = []

    def open_inline(*arguments, **_):
        calls.append(arguments)
        return InlineExecutor("cpu")

    for module in ("rosenbrock", "cifar"):
        monkeypatch.setattr(f"optadvisor.lab.{module}.open_executor", open_inline)
    return calls
