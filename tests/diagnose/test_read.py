import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from optadvisor.diagnose.read import read_log
from optadvisor.errors import InputError

FIXTURES = Path(__file__).parent / "fixtures"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_real_libraries_logs_give_the_losses_that_they_saw(name):
    (curve,) = read_log(FIXTURES / name)
    np.testing.assert_allclose(curve.losses, EXPECTED[name], atol=1e-4)
    assert (np.diff(curve.steps) == 1).all()
    assert not curve.notes or name == "trainer-ruined"


def test_a_resumed_tensorboard_run_with_a_half_written_record(tmp_path):
    whole = (FIXTURES / "summary-writer/events.out.tfevents.0").read_bytes()
    (tmp_path / "events.out.tfevents.1").write_bytes(whole[:-20])
    (tmp_path / "events.out.tfevents.2").write_bytes(whole)
    np.testing.assert_allclose(read_log(tmp_path)[0].losses, EXPECTED["summary-writer"])


def test_a_folder_of_several_runs_is_not_taken_for_seeds(tmp_path):
    for version in ("version_0", "version_1"):
        shutil.copytree(FIXTURES / "lightning", tmp_path / version)
    with pytest.raises(InputError, match="holds 2 logs"):
        read_log(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "step,loss\n0,2.5\n500,1.25\n1000,-0.5\n",
        "\ufeffStep;Train Loss\r\n0;2,5\r\n500;1,25\r\n1.000;-0,5\r\n;\r\n",
        "sep=;\nstep;loss\n0;2,5\n500;1,25\n1000;-0,5",
        'Training loss,\n,\nstep,loss\n0,"2,5"\n\n500,"1,25"\n"1,000","-0,5"\nTotal,3.25\n',
        "LOSS\tSTEP\r2.5\t0\r1.25\t500\r-5e-1\t1000\r",
        "# step   loss\n  0   2.5\n500  1.25\n1000 -0.5\n",
        "step, loss\n0, 2.5\nstep, loss\n500, 1.25\n700, NA\n1000, −0.5\n",
        "step,loss\n1000,-0.5\n500,1.25\n0,2.5\n",
        "step,loss\n0,2.5\n500,9\n700,9\n500,1.25\n1000,-0.5\n",
        'step,loss\n0,tensor(2.5)\n500,"tensor(1.25, grad_fn=<MeanBackward0>)"\n1000,tensor(-0.5)\n',
        "day,step,loss\nMon,0,2.5\nMon,500,1.25\nTue,1000,-0.5\nTotal,1500,3.25\n",
        '# run 1\r{"step":0,"loss":2.5}\r{"step":500,"loss":1.25}\r{"step":1000,"loss":-0.5}\r',
        "0,2.5\n500,1.25\n1000,-0.5\n",
        "Wall time,Step,Value\n17.1,0,2.5\n17.2,500,1.25\n17.3,1000,-0.5\n",
        "key,value,step\nloss,2.5,0\nlr,1,0\nloss,1.25,500\nloss,-0.5,1000\n",
        "step,kl_loss,val_loss,loss,loss_scale\n0,1,1,2.5,1\n500,1,1,1.25,1\n1000,1,1,-0.5,1\n",
        '{"step":0,"loss":2.5}\n{"step":0,"lr":1}\n\n{"step":500,"loss":1.25}\n{"step":1000,"loss":-0.5}\n{"st',
        '[{"step":0,"train":{"loss":2.5}},{"step":500,"train":{"loss":1.25}},{"step":1000,"loss":null},'
        '{"step":1000,"train":{"loss":-0.5}}]',
        '{"step":[0,500,1000],"loss":[2.5,1.25,-0.5]}',
        "[[17.1,0,2.5],[17.2,500,1.25],[17.3,1000,-0.5]]",
    ],
)
def test_one_log_however_it_was_saved(read, text):
    (curve,) = read(text)
    assert curve.steps.tolist() == [0, 500, 1000]
    assert curve.losses.tolist() == [2.5, 1.25, -0.5]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_windows_encodings(read, encoding):
    assert read("durée,loss\n1,2.5\n2,1\n", encoding=encoding)[0].losses.tolist() == [2.5, 1]


@pytest.mark.parametrize(
    "text",
    [
        "4\n3.5\n2\n1\n",
        "loss\n4\n3,5\n2\n1\n",
        "[4, 3.5, 2, 1]",
        "epoch,loss\n0,4\n0,3.5\n1,2\n1,1\n",
        "epoch,step,loss\n0,0,4\n0,1,3.5\n1,0,2\n1,1,1\n",
    ],
)
def test_rows_count_as_steps_where_no_column_does(read, text):
    (curve,) = read(text)
    assert (curve.step_column, curve.losses.tolist()) == (None, [4, 3.5, 2, 1])


def test_blank_is_missing_and_nan_is_evidence(read):
    (curve,) = read("step,loss\n0,1\n1,\n2,inf\n3,NaN\n")
    np.testing.assert_array_equal(curve.losses, [1, np.inf, np.nan])


@pytest.mark.parametrize(
    "text",
    [
        '"Step","a - loss","a - loss__MIN","a - loss__MAX","b - loss"\n'
        '"0","4","0","9","3"\n"1","2","0","9",""\n',
        "seed,step,loss\na,0,4\nb,0,3\na,1,2\n",
    ],
)
def test_one_file_may_hold_several_runs(read, text):
    assert {curve.run[-1]: curve.losses.tolist() for curve in read(text)} == {"a": [4, 2], "b": [3]}


def test_column_settles_an_ambiguous_file(read):
    text = "step,g_loss,d_loss\n0,1,2\n"
    with pytest.raises(InputError, match=r"'g_loss' and 'd_loss'.*--column"):
        read(text)
    assert read(text, "D_Loss")[0].losses.tolist() == [2]
    with pytest.raises(InputError, match="no column 'nope'"):
        read(text, "nope")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no data"),
        ("step,loss\n", "no data|No column"),
        ("[]", "no data"),
        ("step,accuracy,val_loss\n0,1,2\n", "No column is named like a training loss"),
        ("step,loss\n0,1\n\n1,oops\n2,1\n", "line 4: 'oops'"),
        ('step,loss\n0,"2,303"\n1,"1,871"\n', "line 2: .*decimals or thousands"),
        ('{"loss":1}\n{broken\n{"loss":1}\n', "Line 2 is not valid JSON"),
        ('{\n"log_history": [\n', "not valid JSON"),
        ("PK\3\4\0\0\1\2", "neither text nor"),
    ],
)
def test_bad_input_names_its_cause(read, text, message):
    with pytest.raises(InputError, match=f"log.txt.*({message})"):
        read(text)
