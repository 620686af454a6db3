import math

import pytest

from optadvisor import labelled

LINES = {
    "Epoch 3, Loss: 0.52": {"Epoch": 3, "Loss": 0.52},
    "iter 10: loss 4.1, time 26.02ms, mfu 3.96%": {"iter": 10, "loss": 4.1, "time": 26.02, "mfu": 3.96},
    "{'eval_loss': '0.5', 'learning_rate': 5e-05}": {"eval_loss": 0.5, "learning_rate": 5e-5},
    "Epoch 1:  9%|█  | 9/99 [00:01<00:02, 45.2it/s, loss=-4.2]": {"Epoch": 1, "loss": -4.2},
    "Test set: Average loss: 0.04, Accuracy: 98/100 (98%)": {"Test Average loss": 0.04, "Test Accuracy": 98},
    "train loss 2 acc 3 | val loss 4 acc 5": {"train loss": 2, "train acc": 3, "val loss": 4, "val acc": 5},
    "9/9 - 1s 3ms/step - val_loss: 0.3 - loss: .2": {"val_loss": 0.3, "loss": 0.2},
    "│   test_acc    │   0.98   │": {"test_acc": 0.98},
    " * Acc@1 72.3 top-5 91.0 mAP@0.5: 0.4 f1=0.7": {"Acc@1": 72.3, "top-5": 91, "mAP@0.5": 0.4, "f1": 0.7},
    "2024-01-05 12:00:01,123 - INFO - loss = tensor(0.25, device='cpu')": {"loss": 0.25},
    "saved out/model-0050.pt | 3D loss: 0.2, BLEU-4 33.5 Epoch-2": {
        "3D loss": 0.2,
        "BLEU-4": 33.5,
        "Epoch": 2,
    },
    "21: 0.52, 0.53 avg loss, 0.001 rate": {"avg loss": 0.53},
    "Average loss at step 100: 2.5": {"step": 100, "Average loss": 2.5},
    "Accuracy on the 10000 test images: 54 %": {"Accuracy on the 10000 test images": 54},
    "\x1b[32mstep:\x1b[0m 1,200 took 3 s loss is inf.": {"step": 1200, "took": 3, "loss": math.inf},
    "step:7/50 train_loss:3.5 loss (avg): 3.25": {"step": 7, "train_loss": 3.5, "loss (avg)": 3.25},
    "Epoch(val) [2][5/9]  loss: np.float64(0.5)": {"Epoch(val)": 2, "val loss": 0.5},
}


@pytest.mark.parametrize("line", LINES)
def test_numbers_get_the_words_before_them(line):
    assert {number.label: number.value for number in labelled.in_text(line)} == LINES[line]


@pytest.mark.parametrize(
    ("asked", "meant"),
    [
        ("val loss", ["val_loss"]),
        ("loss", ["train loss", "val_loss", "Test Average loss"]),
        ("Test set: Average loss:", ["Test Average loss"]),
        ("bleu", []),
        ("", []),
    ],
)
def test_a_typed_label_finds_the_printed_ones(asked, meant):
    assert labelled.matching(["train loss", "val_loss", "Test Average loss"], asked) == meant


def test_labels_say_what_they_measure():
    directions = {"valLoss": False, "top1_error": False, "mAP": True, "Acc@1": True, "loss_scale": None}
    assert {label: labelled.higher_is_better(label) for label in directions} == directions
    labels = ["epoch", "train_mse", "test loss", "val acc", "best val loss", "held-out loss", "eval_runtime"]
    assert labelled.held_out_scores(labels) == ["held-out loss", "val acc", "test loss"]
    assert list(filter(labelled.is_training_loss, labels)) == ["train_mse"]
