import json
import subprocess
import sys
from dataclasses import dataclass

import pytest

from optadvisor.cli.app import main


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    monkeypatch.setenv("OPTADVISOR_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@dataclass
class Ended:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} is not strict JSON"))


@pytest.fixture
def cli(monkeypatch, capfd):
    """Run the command line in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["optadvisor", *map(str, arguments)])
        capfd.readouterr()
        try:
            main()
            code = 0
        except SystemExit as ended:
            code = ended.code or 0
        return Ended(code, *capfd.readouterr())

    return run


@pytest.fixture
def modules_imported_by():
    """The top-level modules that a command imports, in a process of its own."""

    def run(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "optadvisor", *arguments]
        ended = subprocess.run(command, capture_output=True, text=True, check=True)
        return {line.rpartition("|")[2].strip().partition(".")[0] for line in ended.stderr.splitlines()}

    return run
