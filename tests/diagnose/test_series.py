import json

import numpy as np
import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from optadvisor.diagnose.read import read_log
from optadvisor.errors import InputError


@pytest.mark.parametrize(
    "text",
    [
        "epoch,phase,loss\n0,train,4\n0,val,5\n1,train,2\n1,val,3\n",
        "epoch\tanything\tloss\n0\tTraining\t4\n1\tTraining\t2\n0\tValidation\t5\n1\tValidation\t3\n",
        "epoch,mode,loss\n0,fit,4\n0,eval,5\n1,fit,2\n1,eval,3\n",
        "epoch,is_train,loss\n0,True,4\n0,False,5\n1,True,2\n1,False,3\n",
        "step,split,metric,value\n0,train,loss,4\n0,test,loss,5\n1,train,loss,2\n1,test,loss,3\n",
        "0,train,4\n0,val,5\n1,train,2\n1,val,3\n",
        "epoch,train_mse,holdout_loss\n0,4,5\n1,2,3\n",
        '{"step":0,"loss":4}\n{"step":0,"mode":"val","loss":5}\n{"step":1,"loss":2}\n{"step":1,"mode":"val","loss":3}',
        '{"train":{"loss":[4,2]},"val":{"loss":[5,3]}}',
        '{"lr":0.1,"history":[{"loss":4,"val_loss":5},{"loss":2,"val_loss":3}]}',
    ],
)
def test_held_out_rows_are_not_training_rows(read, text):
    (curve,) = read(text)
    assert (curve.losses.tolist(), curve.held_out.values.tolist(), curve.notes) == ([4, 2], [5, 3], ())
    assert curve.held_out.steps.tolist() == [0, 1]


@pytest.mark.parametrize("column", ["fold", "rank", "optimizer", "lr", "whatever"])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 1, 3)])
def test_any_column_can_tell_series_apart(read, column, order):
    rows = ["0,1,4,9", "1,1,2,8", "0,2,3.5,7", "1,2,1,6"]
    curves = read("\n".join([f"step,{column},loss,seconds", *(rows[row] for row in order)]))
    assert {curve.run: curve.losses.tolist() for curve in curves} == {
        f"{column} 1": [4, 2],
        f"{column} 2": [3.5, 1],
    }


def test_seeds_are_judged_together_and_set_ups_apart(diagnosed):
    step = np.tile(np.arange(100), 4)
    loss = np.exp(-step / 20) + np.repeat([0, 0, 5, 5], 100)
    found = diagnosed(step=step, seed=np.repeat([1, 2, 1, 2], 100), opt=np.repeat(["a", "b"], 200), loss=loss)
    assert (found.behavior, len(found.runs)) == ("asymptotic", 4)
    assert diagnosed(step=step, seed=np.repeat([1, 2, 3, 4], 100), loss=loss).behavior == "start-dependent"


@pytest.mark.parametrize(
    "text",
    [
        "round,step,loss\n1,0,4\n1,1,3\n2,0,2.5\n2,1,1\n",
        "stage,step,loss\nwarm,0,4\nwarm,1,3\nmain,2,2.5\nmain,3,1\n",
        "run,step,loss\na,0,4\na,1,3\nb,2,2.5\nb,3,1\n",
        "lr,step,loss\n1,0,4\n1,1,3\n1,2,9\n1,3,9\n2,2,2.5\n2,3,1\n",
    ],
)
def test_parts_of_one_run_stay_one_curve(read, text):
    assert [curve.losses.tolist() for curve in read(text)] == [[4, 3, 2.5, 1]]


@pytest.mark.parametrize(
    ("text", "losses"),
    [
        ("step,loss,lr\n0,2,1\n1,1,1\n2,,1\n3,,1\n", [2, 1, np.nan, np.nan]),
        ('{"step":[0,1,2,3],"loss":[2,1,null,null]}', [2, 1, np.nan, np.nan]),
        ("step,loss,lr\n0,2,1\n1,,1\n2,,1\n3,1,1\n4,,1\n5,,1\n", [2, 1]),
        ("step,loss,test_acc\n0,2,\n1,1,\n2,,0.5\n3,,0.5\n", [2, 1]),
        ("step,loss\n0,2\n1,1\n2,", [2, 1]),
        ("step,loss\n0,2\n1,1\n2,0\n3,0\n4,0\n", [2, 1, np.nan, np.nan, np.nan]),
        ("step,loss\n0,2\n1,0.01\n2,0.001\n3,0\n4,0\n5,0\n", [2, 0.01, 0.001, 0, 0, 0]),
    ],
)  # fmt: skip
def test_closing_blanks_and_zeros_are_nan_only_after_a_live_loss(read, text, losses):
    np.testing.assert_array_equal(read(text)[0].losses, losses)


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(data)


def write_events(folder, tag, values, first_time):
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "events.out.tfevents.0").open("wb") as file:
        for step, value in enumerate(values):
            summary = {"value": [{"tag": tag, "simple_value": value}]}
            event = Event(wall_time=first_time + step, step=step, summary=summary)
            RecordWriter(file).write(event.SerializeToString())


def trainer(folder):
    history = [{"step": step, "loss": 4 - 2 * step, "eval_loss": 5 - 2 * step} for step in (0, 1)]
    write(folder / "checkpoint-500/trainer_state.json", json.dumps({"log_history": history[:1]}))
    write(folder / "checkpoint-1000/trainer_state.json", json.dumps({"log_history": history}))
    write_events(folder / "runs/today", "train/loss", [9], 0)


def add_scalars(folder):
    write_events(folder, "accuracy", [1], 0)
    write_events(folder / "Loss_train", "Loss", [4, 2], 0)
    write_events(folder / "Loss_val", "Loss", [5, 3], 0.5)


def keras(folder):
    write_events(folder / "train", "epoch_loss", [4, 2], 0)
    write_events(folder / "validation", "epoch_loss", [5, 3], 0.5)


def mlflow(folder):
    write(folder / "0/abc/metrics/train/loss", "1700000000000 4.0 0\n1700000000002 2.0 1\n")
    write(folder / "0/abc/metrics/val_loss", "1700000000001 5.0 0\n1700000000003 3.0 1\n")
    write(folder / "0/abc/params/lr", "0.1")


def plain(folder):
    write(folder / "out.log", "step 0 loss 4 val_loss 5\nstep 1 loss 2 val_loss 3\n")


@pytest.mark.parametrize("tool", [trainer, add_scalars, keras, mlflow, plain])
def test_folders_as_tools_leave_them(tmp_path, tool):
    tool(tmp_path / "a")
    for folder in (tmp_path / "a", tmp_path):
        (curve,) = read_log(folder)
        assert (curve.losses.tolist(), curve.held_out.values.tolist()) == ([4, 2], [5, 3])
        assert curve.steps.tolist() == curve.held_out.steps.tolist() == [0, 1]
    tool(tmp_path / "b")
    with pytest.raises(InputError, match="holds 2 logs"):
        read_log(tmp_path)


def test_one_mlflow_file_has_its_step_last(tmp_path):
    write(tmp_path / "J", "1700000000000 4.0 0\n1700000000002 nan 10\n")
    (curve,) = read_log(tmp_path / "J")
    np.testing.assert_array_equal([curve.steps, curve.losses], [[0, 10], [4, np.nan]])
