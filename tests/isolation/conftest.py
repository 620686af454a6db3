"""Runs small scripts in a layer, by each means, on files made for the test."""

import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

# Runs the script as start-up, and then its `trial` twice, each time in a layer of its own.
DRIVER = """
import os, sys, traceback
from pathlib import Path
from optadvisor import isolation

def in_a_layer(work):
    with isolation.Scratch() as scratch:
        if child := os.fork():
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        code = 1
        try:
            isolation.enter(scratch.path, script, sys.argv[1:])
            code = work() or 0
        except BaseException as error:
            print(isolation.explain(error) or traceback.format_exc())
        finally:
            sys.stdout.flush()
            os._exit(code)

def start():
    if MEANS[os.environ["OPTADVISOR_ISOLATION"]] not in isolation.describe():
        return 77
    names = {"__name__": "__main__", "__file__": str(isolation.name_inside(script))}
    exec(compile(script.read_text(), script, "exec"), names)
    trial = names.get("trial")
    sys.stdout.flush()
    return trial and (in_a_layer(trial) or in_a_layer(trial))

MEANS = {"overlay": "overlay", "mirror": "denies", "unguarded": "cannot deny"}
script = Path("train.py").resolve()
exec(os.environ["BEFORE"])
sys.exit(in_a_layer(start))
"""


@dataclass
class Machine:
    root: Path
    means: str

    def contents(self):
        return {
            path: (path.lstat().st_mode, path.lstat().st_mtime_ns, path.is_file() and path.read_bytes())
            for folder in ("project", "elsewhere")
            for path in [self.root / folder, *(self.root / folder).rglob("*")]
        }

    def run(self, script, before="", code=0, **environment):
        """The script's output, once it is checked that no file changed."""
        project = self.root / "project"
        prelude = f"import os, pathlib; ELSEWHERE = pathlib.Path({str(self.root / 'elsewhere')!r})"
        (project / "train.py").write_text(prelude + textwrap.dedent(script))
        environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("HF_", "TORCH"))},
            "OPTADVISOR_ISOLATION": self.means,
            "TMPDIR": str(self.root / "t"),
            "XDG_CACHE_HOME": str(self.root / "cache"),
            "BEFORE": before,
            **environment,
        }
        files = self.contents()
        command = [sys.executable, "-c", DRIVER, f"--out={self.root / 'elsewhere'}"]
        done = subprocess.run(
            command, cwd=project, env=environment, capture_output=True, text=True, timeout=300
        )
        if done.returncode == 77:
            pytest.skip(f"this system does not allow {self.means}")
        assert self.contents() == files
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout


@pytest.fixture(params=["overlay", "mirror", "unguarded"])
def machine(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("m")
    (root / "t").mkdir()
    for folder in (root / "project", root / "elsewhere"):
        (folder / "out" / "old").mkdir(parents=True)
        (folder / "log.txt").write_text("first\n")
        (folder / "out" / "best.pt").write_bytes(b"precious" * 200_000)  # too large to be copied at once
        (folder / "out" / "old" / "1.pt").write_bytes(b"one")
    (root / "project" / "linked").symlink_to(root / "elsewhere" / "out")
    return Machine(root, request.param)
