import numpy as np
import polars as pl
import pytest

from optadvisor.diagnose.diagnosis import diagnose
from optadvisor.diagnose.read import read_log


@pytest.fixture
def read(tmp_path):
    def read_text(text, column=None, encoding="utf-8"):
        (tmp_path / "log.txt").write_bytes(text.encode(encoding))
        return read_log(tmp_path / "log.txt", column)

    return read_text


@pytest.fixture
def diagnosed(tmp_path):
    """Of a CSV file with these columns, and a step."""

    def diagnose_columns(**columns):
        step = np.arange(len(columns["loss"]))
        pl.DataFrame({"step": step} | columns).write_csv(tmp_path / "log.csv")
        return diagnose([tmp_path / "log.csv"])

    return diagnose_columns
