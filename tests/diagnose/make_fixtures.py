"""Write the logs in fixtures/ with the real libraries: `python tests/diagnose/make_fixtures.py`.

Needs the dev extra, and `pip install keras`. What each library saw is kept beside them in expected.json.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

os.environ["KERAS_BACKEND"] = "torch"

import keras
import lightning
import torch
import transformers
from lightning.pytorch.loggers import CSVLogger
from tensorboard.summary import Writer
from torch.utils.tensorboard import SummaryWriter

FIXTURES = Path(__file__).parent / "fixtures"
torch.manual_seed(0)
INPUTS = torch.randn(160, 4)
TARGETS = INPUTS.sum(1, keepdim=True) + 0.3 * torch.randn(160, 1)


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen, self.ruin_from = torch.nn.Linear(4, 1), [], None

    def forward(self, inputs, labels):
        loss = torch.nn.functional.mse_loss(self.layer(inputs), labels)
        if self.training:
            ruined = self.ruin_from is not None and len(self.seen) >= self.ruin_from
            loss = loss * torch.nan if ruined else loss
            self.seen.append(loss.item())
        return {"loss": loss}

    def training_step(self, batch):
        loss = self(*batch)["loss"]
        self.log("train_loss", loss, on_step=True, on_epoch=True)
        return loss

    def validation_step(self, batch):
        self.log("val_loss", self(*batch)["loss"])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.05)


def keep(source, name):
    (FIXTURES / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, FIXTURES / name)


def keep_events(folder, name):
    (source,) = Path(folder).glob("*tfevents*")
    keep(source, f"{name}/events.out.tfevents.0")  # the real name holds the host's


def with_lightning(scratch):
    model, loader = (
        Regression(),
        torch.utils.data.DataLoader(list(zip(INPUTS, TARGETS, strict=True)), 8, True),
    )
    lightning.Trainer(
        max_epochs=3,
        log_every_n_steps=1,
        logger=CSVLogger(scratch, name="lightning"),
        enable_checkpointing=False,
        enable_progress_bar=False,
    ).fit(model, loader, loader)
    keep(scratch / "lightning/version_0/metrics.csv", "lightning/metrics.csv")
    return model.seen


def with_trainer(scratch, name, ruin_from=None):
    model = Regression()
    model.ruin_from = ruin_from
    rows = [{"inputs": row, "labels": label} for row, label in zip(INPUTS, TARGETS, strict=True)]
    settings = transformers.TrainingArguments(
        str(scratch), max_steps=40, logging_steps=1, learning_rate=0.15, eval_strategy="epoch",
        save_strategy="no", report_to=[], disable_tqdm=True, use_cpu=True,
    )  # fmt: skip
    trainer = transformers.Trainer(model, settings, train_dataset=rows, eval_dataset=rows)
    trainer.train()
    trainer.save_state()
    keep(scratch / "trainer_state.json", f"{name}/trainer_state.json")
    return model.seen


def with_keras(scratch):
    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.02), "mse")
    data, logger = (INPUTS.numpy(), TARGETS.numpy()), keras.callbacks.CSVLogger(scratch / "k.csv", ";")
    fitted = model.fit(
        *data, epochs=25, validation_data=data, validation_freq=2, callbacks=[logger], verbose=0
    )
    keep(scratch / "k.csv", "keras.csv")
    return fitted.history["loss"]


def with_summary_writer(scratch, name, losses, new_style):
    with SummaryWriter(scratch / name) as writer:
        writer.add_text("note", "not a scalar")
        for step, loss in enumerate(losses):
            writer.add_scalar("Loss/train", loss, step, new_style=new_style)
            if step % 20 == 0:
                writer.add_scalar("Loss/test", 9.0, step, new_style=new_style)
    keep_events(scratch / name, name)
    return losses


def with_tensorboard(scratch, losses):
    writer = Writer(str(scratch / "own"))
    for step, loss in enumerate(losses):
        writer.add_scalar("loss", loss, step)
    writer.close()
    keep_events(scratch / "own", "tensorboard")
    return losses


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        losses = with_lightning(scratch)
        expected = {
            "lightning": losses,
            "trainer": with_trainer(scratch, "trainer"),
            "trainer-ruined": with_trainer(scratch, "trainer-ruined", ruin_from=30),
            "keras.csv": with_keras(scratch),
            "summary-writer": with_summary_writer(scratch, "summary-writer", losses, new_style=False),
            "summary-writer-tensors": with_summary_writer(scratch, "summary-writer-tensors", losses, True),
            "tensorboard": with_tensorboard(scratch, losses),
        }
    (FIXTURES / "expected.json").write_text(json.dumps(expected) + "\n")
