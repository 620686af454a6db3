"""MLflow's metric files: one for each metric, with lines of milliseconds, value and step."""

import re
from pathlib import Path

import polars as pl

from optadvisor.diagnose.columns import is_familiar
from optadvisor.diagnose.table import Table
from optadvisor.errors import InputError

_LINE = re.compile(rb"\d{13} \S+ -?\d+\s")


def folder_of(path: Path) -> Path | None:
    """A metric with a slash in its name lies in a subfolder of this."""
    return next((folder for folder in path.parents if folder.name == "metrics"), None)


def is_metric_file(path: Path) -> bool:
    if not path.is_file():  # looking into a pipe would empty it
        return False
    with path.open("rb") as file:
        return bool(_LINE.match(file.readline(200) + b"\n"))


def read_metrics(paths: list[Path]) -> Table:
    frames = []
    for path in paths:
        name = path.relative_to(folder_of(path) or path.parent).as_posix()
        name = "value" if len(paths) == 1 and not is_familiar(name) else name
        schema = {"_time": pl.Int64, name: pl.Float64, "_step": pl.Float64}
        try:
            frames.append(
                pl.read_csv(
                    path.read_bytes(), separator=" ", has_header=False, columns=[0, 1, 2], infer_schema=False
                )
                .select(
                    pl.nth(place).cast(kind).alias(as_) for place, (as_, kind) in enumerate(schema.items())
                )
                .drop_nulls()
            )
        except pl.exceptions.PolarsError as error:
            raise InputError(f"The metric {name!r} is damaged: {str(error).splitlines()[0][:200]}") from error
    frame = pl.concat(frames, how="diagonal").sort("_time", maintain_order=True).drop("_time")
    return Table(frame, blanks_are_losses=False)
