"""Which column holds the training loss, and which the step."""

import re

from optadvisor.diagnose.table import Table
from optadvisor.errors import InputError
from optadvisor.wording import listed

_LOSS = {"loss", "losses", "cost", "nll", "objective"}
_HELD_OUT = {"val", "valid", "validation", "eval", "test", "dev"}
_NOT_A_LOSS = {"scale", "scaler", "weight", "best", "min", "max", "std", "lr"}
_PLAIN = {"train", "training", "step", "batch", "iter", "metrics"}
_SUMMARISED = {"epoch", "running", "avg", "mean", "smooth", "smoothed", "ema"}
# In order of preference.
STEPS = ("global step", "step", "steps", "iteration", "iter", "it", "update", "batch idx", "batch", "epoch")
EPOCHS = ("epoch",)
RUNS = ("run", "run id", "run name", "run uuid", "seed")
METRIC_NAMES = ("metric", "tag", "key", "name")


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_familiar(name: str) -> bool:
    return bool(set(words(name)) & {*_LOSS, *STEPS, "value"})


def named(columns: list[str], wanted: tuple[str, ...]) -> str | None:
    """The column with the most preferred of these names, after any prefix such as `train/`."""
    spelt = {" ".join(words(column.rpartition("/")[2])): column for column in reversed(columns)}
    return next((spelt[name] for name in wanted if name in spelt), None)


def run_and_metric(column: str) -> tuple[str, str]:
    """Weights & Biases calls a column `RUN - METRIC`."""
    run, _, metric = column.rpartition(" - ")
    return run, metric


def loss_columns(table: Table, asked: str | None) -> list[str]:
    """One column, or one for each run of a Weights & Biases export."""
    points = {column.name: len(column) - column.null_count() for column in table.frame}
    by_metric: dict[str, list[str]] = {}
    for column in points:
        if points[column] and not column.upper().endswith(("__MIN", "__MAX")):
            by_metric.setdefault(run_and_metric(column)[1], []).append(column)
    if not by_metric:
        raise InputError("It holds no data.")
    if asked is not None:
        choices = {column: [column] for column in points} | by_metric
        alike = [name for name in choices if words(name) == words(asked)]
        if asked not in choices and len(alike) != 1:
            raise InputError(f"It has no column {asked!r}. It has {_quoted(list(by_metric))}.")
        return choices[asked if asked in choices else alike[0]]

    found = _likeliest({metric: points[columns[0]] for metric, columns in by_metric.items()})
    if len(found) > 1:
        raise InputError(f"{_quoted(found)} could each be the training loss. Choose one with --column.")
    if not found:
        raise InputError(
            f"No column is named like a training loss. It has {_quoted(list(by_metric))}. "
            "Choose one with --column."
        )
    return by_metric[found[0]]


def _likeliest(points: dict[str, int]) -> list[str]:
    terms = {name: set(words(name)) for name in points}
    losses = [
        name for name in points if any(re.search("loss$", word) or word in _LOSS for word in terms[name])
    ]
    losses = [name for name in losses if not terms[name] & (_HELD_OUT | _NOT_A_LOSS)]
    losses = [name for name in losses if not re.match("val|test|eval", name.lower())]
    if not losses:
        return [name for name in points if terms[name] == {"value"}] or _unnamed(list(points))

    # The whole loss comes before its parts, every step before averages, and more points before fewer.
    whole = [name for name in losses if terms[name] <= _LOSS | _PLAIN | _SUMMARISED | {"total"}]
    losses = [name for name in whole if "total" in terms[name]] or whole or losses
    losses = [name for name in losses if not terms[name] & _SUMMARISED] or losses
    return [name for name in losses if not whole or points[name] == max(map(points.__getitem__, losses))]


def _unnamed(columns: list[str]) -> list[str]:
    columns = [name for name in columns if name != "step"]
    return columns if all(name.isdigit() for name in columns) else []


def _quoted(names: list[str]) -> str:
    shown = [repr(name[:60]) for name in names[:20]]
    return listed(shown + [f"{len(names) - 20} more"] * (len(names) > 20))
