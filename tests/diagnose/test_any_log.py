from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from optadvisor.diagnose.diagnosis import diagnose
from optadvisor.errors import InputError

NAMES = st.lists(
    st.sampled_from(
        ["step", "epoch", "val_loss", "lr", "grad_norm", "fold", "phase", "value", "metric", "x"]
    ),
    max_size=4,
    unique=True,
).map(lambda names: [*names, "loss"])
CELLS = st.sampled_from(["0", "1", "2", "-3.5", "1e300", "nan", "inf", "", "train", "val"])
COLUMNS = st.sampled_from(
    [str, lambda row: str(row // 9), lambda row: str(row % 9), lambda row: str(9 / (row + 1))]
)
FORMS = {
    "table": lambda names, rows: "\n".join(map(",".join, [names, *rows])),
    "console": lambda names, rows: "\n".join(
        ", ".join(map(": ".join, zip(names, row, strict=True))) for row in rows
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=30, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(names=NAMES, length=st.sampled_from([1, 2, 3, 8, 45]), data=st.data())
def test_any_log_is_diagnosed_or_refused_with_a_message(tmp_path, form, names, length, data):
    columns = [data.draw(COLUMNS | CELLS.map(lambda cell: lambda _: cell)) for _ in names]
    rows = [[column(row) for column in columns] for row in range(length)]
    for _ in range(data.draw(st.integers(0, 4))):
        data.draw(st.sampled_from(rows))[data.draw(st.integers(0, len(names) - 1))] = data.draw(CELLS)
    (tmp_path / "log").write_text(FORMS[form](names, rows))
    with suppress(InputError):
        found = diagnose([tmp_path / "log"])
        assert found.command.startswith("optadvisor recommend") and found.advice
