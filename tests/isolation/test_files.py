import sqlite3
from contextlib import closing

import pytest

guarded = pytest.mark.parametrize("machine", ["overlay", "mirror"], indirect=True)


def test_every_kind_of_change_is_read_back_and_leaves_nothing(machine):
    for folder in ("project", "elsewhere"):
        with closing(sqlite3.connect(machine.root / folder / "runs.db")) as database:
            database.executescript("create table runs (loss); insert into runs values (1);")
    script = """
    import glob, shutil, sqlite3, tempfile
    from pathlib import Path

    def trial():
        for root in (Path(), ELSEWHERE):
            with open(root / "log.txt", "a") as log:
                log.write("second\\n")
            assert (root / "log.txt").read_text() == "first\\nsecond\\n"
            assert not (root / "out").is_symlink() and not (root / "out/best.pt").is_symlink()
            assert sorted(name for _, _, names in os.walk(root / "out") for name in names) == ["1.pt", "best.pt"]
            os.rename(root / "out", root / "before")
            assert (root / "before/old/1.pt").read_bytes() == b"one" and not (root / "out").exists()
            (root / "out/deep").mkdir(parents=True)
            shutil.copy2(root / "before/best.pt", root / "out/deep/copy.pt")
            os.truncate(root / "before/best.pt", 3)
            os.chmod(root / "before/old/1.pt", 0o600)
            assert (root / "before/best.pt").read_bytes() == b"pre"
            shutil.rmtree(root / "before")
            with tempfile.NamedTemporaryFile(delete=False) as draft:
                draft.write(b"new")
            os.replace(draft.name, root / "out/best.pt")
            os.symlink("best.pt", root / "out/latest")
            assert (root / "out/latest").read_bytes() == b"new" and (root / "out/latest").is_symlink()
            assert sorted(glob.glob("**/*.pt", root_dir=root / "out", recursive=True)) == ["best.pt", "deep/copy.pt"]
            database = sqlite3.connect(root / "runs.db")
            database.executescript("insert into runs values (2);")
            assert database.execute("select sum(loss) from runs").fetchone() == (3,)
        Path("linked/best.pt").write_text("through a link")
        assert Path("../elsewhere/out/best.pt").read_text() == "through a link"
        Path(__file__).with_name("log.txt").unlink()
        assert "log.txt" not in os.listdir()
        print("done")
    """
    assert machine.run(script) == "done\ndone\n"
    assert not list((machine.root / "t").glob("*/*.l*"))


def test_each_trial_starts_from_what_start_up_wrote_and_left_open(machine):
    script = """
    import mmap, tempfile
    folder = pathlib.Path(tempfile.mkdtemp())
    whole = os.path.abspath("log.txt")
    log, data = open("log.txt", "a", buffering=1), open(ELSEWHERE / "log.txt", "rb", buffering=0)
    log.write("start-up\\n")
    with open("out/best.pt", "r+b") as file:
        mapped = mmap.mmap(file.fileno(), 0)

    def trial():
        log.write("trial\\n")
        (folder / "new").mkdir()
        print(open(whole).read().split(), data.read(2), mapped[:3], open("out/best.pt").read(3))
        mapped[:3] = b"xxx"
    """
    assert machine.run(script) == "['first', 'start-up', 'trial'] b'fi' b'pre' pre\n" * 2


def test_a_file_that_was_open_before_is_diverted_too(machine):
    script = """
    import builtins
    builtins.log.write("probe\\n")
    builtins.log.flush()
    print(open("log.txt").read().split())
    """
    assert machine.run(script, before="__builtins__.log = open('log.txt', 'a')") == "['first', 'probe']\n"


@pytest.mark.parametrize("machine", ["overlay", "unguarded"], indirect=True)
def test_checkpoints_from_cpp_and_rust_and_a_loaders_workers(machine):
    script = """
    import torch
    from safetensors.torch import load_file, save_file

    def trial():
        for root in (pathlib.Path(), ELSEWHERE):
            torch.save(torch.ones(2), root / "out/best.pt")
            save_file({"w": torch.ones(3)}, root / "out/old/1.pt")
            print(len(torch.load(root / "out/best.pt", mmap=True)), len(load_file(root / "out/old/1.pt")["w"]))
        print(*torch.utils.data.DataLoader(range(2), batch_size=2, num_workers=1))
    """
    before = "import torch" if machine.means == "unguarded" else ""
    assert machine.run(script, before, TMPDIR="/tmp") == "2 3\n2 3\ntensor([0, 1])\n" * 2


@guarded
def test_other_programs_write_to_the_layer(machine):
    script = """
    import subprocess
    os.system(f"echo second >> log.txt; echo third >> {ELSEWHERE}/log.txt; rm -r out/old")
    subprocess.run(["cp", "log.txt", "out/best.pt"], check=True)
    subprocess.run(["rm", "-r", ELSEWHERE / "out"], check=True)
    print(open("out/best.pt").read().split(), (ELSEWHERE / "log.txt").read_text().split())
    print(os.listdir("out"), os.listdir(ELSEWHERE))
    """
    assert machine.run(script) == "['first', 'second'] ['first', 'third']\n['best.pt'] ['log.txt']\n"


def test_a_spawned_process_shares_the_layer(machine):
    script = """
    import multiprocessing
    if __name__ == "__main__":
        worker = multiprocessing.get_context("spawn").Process(target=(ELSEWHERE / "log.txt").write_text, args=["new"])
        worker.start()
        worker.join()
        print((ELSEWHERE / "log.txt").read_text())
    """
    assert machine.run(script) == "new\n"


def test_a_killed_probe_leaves_nothing_and_its_scratch_is_removed_by_the_next(machine):
    script = """
    os.remove("out/best.pt")
    open("new.txt", "w").close()
    os.kill(os.getppid(), 9)
    os.kill(os.getpid(), 9)
    """
    machine.run(script, code=-9)
    assert list((machine.root / "t").glob("*/*.layer"))
    machine.run("")
    assert not list((machine.root / "t").glob("*/*.layer"))


@pytest.mark.parametrize("machine", ["mirror", "unguarded"], indirect=True)
def test_a_write_that_cannot_be_diverted_stops_the_probe_with_the_path_and_the_line(machine):
    script = """
    import io
    try:
        io.FileIO(ELSEWHERE / "log.txt", "w")
    except Exception:
        pass
    """
    said = machine.run(script, code=1)
    assert "train.py, line 4" in said and str(machine.root / "elsewhere" / "log.txt") in said


@pytest.mark.parametrize("machine", ["mirror"], indirect=True)
def test_the_system_denies_unknown_native_code_what_is_not_diverted(machine):
    script = """
    import ctypes
    def empty(path):
        if ctypes.CDLL(None, use_errno=True).creat(os.fsencode(path), 0o600) < 0:
            raise RuntimeError(f"{path}: {os.strerror(ctypes.get_errno())}")
    for path in ("log.txt", pathlib.Path(__file__).with_name("new.txt"), ELSEWHERE / "log.txt"):
        empty(path)
        print(repr(open(path).read()))
    """
    said = machine.run(script, code=1)
    assert said.startswith("''\n''\n") and "train.py, line 5" in said and "elsewhere/log.txt" in said


@pytest.mark.parametrize("machine", ["unguarded"], indirect=True)
def test_with_no_guard_a_script_may_start_only_programs_that_read(machine):
    script = """
    os.system("uname")
    os.system("rm out/best.pt")
    """
    said = machine.run(script, code=1)
    assert "train.py, line 3" in said and "run `rm out/best.pt`" in said


@guarded
def test_caches_are_real_and_those_that_were_not_used_are_not_left_behind(machine):
    machine.run("", HF_HOME=str(machine.root / "cache" / "hf"))
    assert not (machine.root / "cache").exists()
    machine.run("\n    pathlib.Path(os.environ['XDG_CACHE_HOME'], 'torch/hub/weights').write_text('kept')")
    assert [path.name for path in (machine.root / "cache").rglob("*")] == ["torch", "hub", "weights"]
