import subprocess
import sys

import numpy as np
import pytest

from optadvisor.errors import InputError

LOSSES = [round(0.5 + 2 * 0.8**point, 4) for point in range(24)]
BANNER = 'Using cuda\n{\n  "lr": 0.1\n}\nval_loss = 0.0\nwarmup_steps: 5, seed: 42\n'
# Each prints point `n` of 24, which is batch `b` of 6 in epoch `e`; then what ends an epoch.
PROGRAMS = {
    "plain": ("Epoch {n}, Loss: {loss}\n", "Validation loss: {val}\n"),
    "logging": (
        "2024-03-01 10:00:{n:02},123 - INFO - step {n} loss={loss}\n",
        "INFO - step {n} val_loss={val}\n",
    ),
    "samples": ("Train Epoch: {e} [{b}00/600 (1%)]\tLoss: {loss}\n", "\nTest set: Average loss: {val}, x\n"),
    "meters": (
        "Epoch: [{e}][{b}/6]\tTime 0.1 (0.2)\tLoss {loss} (9.0)\n",
        "Test: [0/2]\tLoss {val} (1)\n" * 2,
    ),
    "dicts": ("{{'loss': {loss}, 'epoch': {n}.5}}\n", "{{'eval_loss': {val}, 'epoch': {n}.5}}\n"),
    "json among text": ('saving\n{{"step": {n}, "loss": {loss}}}\n', '{{"split": "val", "loss": {val}}}\n'),
    "bar": (
        "\rEpoch {e}:  5%|█ | {b}/6 [00:01<00:02, 9it/s, loss=7]\rEpoch {e}:  5%|█ | {b}/6 [00:01, loss={loss}]",
        "\n\x1b[1mValid\x1b[0m: 100%|██| 2/2 [00:01, loss={val}]\n",
    ),
    "bar without epochs": ("\r 5%|█ | {b}/6 [00:01<00:02, 9it/s, loss={loss}]", "\nval loss {val}\n"),
    "counter on its own line": ("-- step {n} --\nloss: {loss}\n", "dev loss: {val}\n"),
    "split on its own line": ("loss: {loss}\n", "Validation results:\n  loss: {val}\n"),
    "no counter": ("loss {loss}\n", "held-out loss {val}\n"),
    "unlabelled counters": ("[{e}, {b}00] loss: {loss}\n", "[{e}] test loss: {val}\n"),
    "bare series": ("{n} train {loss}\n", "{n} val {val}\n{n} hella 0.25\n"),
    "sentence": ("Average loss at step {n}: {loss}\n", "Validation loss at step {n}: {val}\n"),
    "summary of the same name": ("epoch {e} it {b} loss {loss}\n", "epoch {e} loss 9 val_loss {val}\n"),
    "headings": ("epoch   mem   loss\n{n}/24   2.5G   {loss}: 100%|█| 6/6\nok\n", "val loss {val}\n"),
}


def printed(program):
    point, epoch_end = PROGRAMS[program]
    return "".join(
        (point + epoch_end * (n % 6 == 5)).format(n=n, e=n // 6, b=n % 6, loss=loss, val=3 + n // 6)
        for n, loss in enumerate(LOSSES)
    )


@pytest.mark.parametrize("banner", ["", BANNER], ids=["bare", "banner"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_one_run_however_it_was_printed(read, program, banner):
    (curve,) = read(banner + printed(program))
    assert curve.losses.tolist() == LOSSES
    assert curve.held_out.values.tolist() == [3, 4, 5, 6]
    assert [curve.point_at(step) for step in curve.held_out.steps] == [5, 11, 17, 23]


def test_a_log_longer_than_one_chunk(read, monkeypatch):
    monkeypatch.setattr("optadvisor.diagnose.read._CHUNK", 100)
    assert read(printed("samples"))[0].losses.tolist() == LOSSES
    assert read("".join(f'{{"loss": {loss}}}\n' for loss in LOSSES))[0].losses.tolist() == LOSSES


@pytest.mark.parametrize(
    "text",
    [
        "Fold 1\nepoch 0 loss 4\nepoch 1 loss 2\nFold 2\nepoch 0 loss 3\nepoch 1 loss 1\n",
        "[rank0] step 0 loss 4\n[rank1] step 0 loss 3\n[rank0] step 1 loss 2\n[rank1] step 1 loss 1\n",
        "opt=adam step 0 loss 4\nopt=lion step 0 loss 3\nopt=adam step 1 loss 2\nopt=lion step 1 loss 1\n",
    ],
)
def test_series_are_told_apart(read, text):
    assert [curve.losses.tolist() for curve in read(text)] == [[4, 2], [3, 1]]


@pytest.mark.parametrize(
    "line", ["Train: {e} [{b}/6] Loss: {loss}\n", "Epoch: 5%|█| {n}/24 [00:01]\nloss {loss}\n"]
)
def test_of_runs_appended_to_one_file_the_last_that_is_long_enough_counts(read, line):
    def run(losses):
        return "".join(line.format(n=n, e=n // 6, b=n % 6, loss=loss) for n, loss in enumerate(losses))

    (curve,) = read(run([9] * 20) + run(LOSSES) + run([8, 7]))
    assert curve.losses.tolist() == LOSSES
    assert "2 points are left out" in curve.notes[0]


def test_a_long_list_of_settings_is_not_a_table(read):
    settings = "LOSS_TYPE: triplet\n" + "".join(
        f"  SETTING_{'X' * number}: {number}\n" for number in range(99)
    )
    assert read(settings + printed("plain"))[0].losses.tolist() == LOSSES


def test_a_bar_that_is_emptied_before_it_names_the_next_epoch(read):
    drawings = [(0, 1, 4), (0, 2, 3), (0, 0, 3), (1, 0, 3), (1, 1, 2), (1, 2, 1)]
    (curve,) = read("".join(f"\rEpoch {e}: 5%|█| {b}/2 [loss={loss}]" for e, b, loss in drawings))
    assert (curve.losses.tolist(), curve.notes) == ([4, 3, 3, 2, 1], ())


def test_labels_that_differ_by_a_digit_are_candidates(read):
    text = "loss1 4\nloss2 nan\nloss1 2\nloss2 1\n"
    with pytest.raises(InputError, match="'loss1' and 'loss2' could each be"):
        read(text)
    np.testing.assert_array_equal(read(text, "loss2")[0].losses, [np.nan, 1])


def test_text_without_a_loss_says_what_it_has(read):
    with pytest.raises(InputError, match=r"No label is named like a training loss. It has 'step' and 'J'"):
        read("step 1 J 0.5\nstep 2 J 0.4\n")
    with pytest.raises(InputError, match="No line of it has a labelled number"):
        read("Traceback (most recent call last):\nKeyError\n")


@pytest.mark.parametrize("arguments", [[], ["-"]])
def test_a_pipe_is_read(arguments):
    command = [sys.executable, "-m", "optadvisor", "diagnose", *arguments]
    out = subprocess.run(command, input=printed("plain").encode(), capture_output=True, check=True).stdout
    assert b"standard input" in out
    assert out.rstrip().endswith(b"optadvisor recommend train.py --epochs 24")
