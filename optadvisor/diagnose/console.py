"""What a program printed: a row for each line, and a column for each label.

Lines that differ only in their digits have their numbers in the same places, so the rule for labels runs
once for each such shape, and the numbers are cut out of all its lines at once.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
import polars as pl

from optadvisor import labelled
from optadvisor.diagnose import columns
from optadvisor.diagnose.table import PROGRESS, Table, stacked

Spans = dict[str, tuple[int, int]]  # where each column's cell stands in a line

_LONGEST_LINE = 4000
_MOST_COLUMNS = 48
_UNLABELLED = ("#1", "#2")
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_NAMED_WORD = re.compile(r"""(\w+)['"]?\s?[=:]\s?['"]?([A-Za-z][\w.+-]*)['"]?(?=[,;|\])}]|\s|$)(?! ?[=:])""")


def read_console(chunks: Iterable[str], asked: str | None) -> Table:
    frames, shapes, labels = [], dict[str, tuple[Spans, Spans]](), Counter[str]()
    headings: list[str] = []
    for chunk in chunks:
        lines = _lines(chunk)
        headings = headings or _headings(lines)
        lines = _with_split_from_above(_with_headings_as_labels(lines, headings))
        lines = lines.filter(lines.str.contains(r"(?i)[0-9]|nan|inf"))
        first, shape_of_line = _by_shape(lines)
        if len(shapes) > 100_000:
            shapes.clear()
        for line, shape in first.iter_rows():
            if shape not in shapes:
                shapes[shape] = _spans(line)
        spans = [shapes[shape] for shape in first["shape"]]
        numbers, texts = (_Cells([pair[side] for pair in spans], shape_of_line) for side in (0, 1))
        labels.update({name: count for name, count in numbers.counts.items() if name[0] != "#"})

        wanted = labelled.matching(numbers.counts, asked) if asked else []
        ranked = sorted(numbers.counts, key=lambda name: (not _matters(name), -numbers.counts[name]))
        cells = {name: texts.cut(lines, name) for name, count in texts.counts.most_common(8) if count > 1}
        for name in {*wanted, *ranked[:_MOST_COLUMNS]}:
            cut = numbers.cut(lines, name).str.replace_all(",", "", literal=True)
            cells[name] = cut.cast(pl.Float64, strict=False)
        frames.append(
            pl.DataFrame({name: cells[name] for name in [*numbers.counts, *cells] if name in cells})
        )
    repeated = tuple(name for name, count in labels.most_common() if count > 2) or tuple(labels)
    return Table(stacked(frames), is_console=True, blanks_are_losses=False, labels=repeated)


def _lines(chunk: str) -> pl.Series:
    # A progress bar may go back over its line with backspaces.
    lines = pl.Series("line", chunk.replace("\b", "\n").split("\n")).str.replace_all(labelled.COLOURS, "")
    return lines.str.slice(0, _LONGEST_LINE).str.replace(r"\b([Rr]ank|[Ff]old)_?([0-9])", "${1} ${2}")


def _headings(lines: pl.Series) -> list[str]:
    """Those of a table of losses or epochs, if one is printed among the other lines."""
    wordy = lines.filter(lines.str.contains("(?i)loss|epoch") & ~lines.str.contains(r"[=:]|\b[0-9]"))
    for line in wordy.unique(maintain_order=True).head(50):
        cells = [cell.strip() for cell in re.split(r"\s\s+|[\t|│┃]", line) if cell.strip()]
        if 1 < len(cells) <= _MOST_COLUMNS and lines.str.contains(_row_of(cells)).any():
            return cells
    return []


def _row_of(headings: list[str]) -> str:
    return r"^[\s|│┃]*" + r"[\s|│┃]+".join([r"(-?[0-9][^\s|│┃]*|nan|inf)"] * len(headings))


def _with_headings_as_labels(lines: pl.Series, headings: list[str]) -> pl.Series:
    if not headings:
        return lines
    cells = [f"{heading.replace('$', '')}: ${{{number}}}" for number, heading in enumerate(headings, 1)]
    return lines.str.replace(_row_of(headings), ", ".join(cells))


def _with_split_from_above(lines: pl.Series) -> pl.Series:
    """A bare loss under a line such as "Validation results:" is a held-out one."""
    line, split = pl.col("line"), rf"(?i)(?:^|[^\w/.-])({'|'.join(sorted(labelled.HELD_OUT))})(?:[\s:\]]|$)"
    bare = line.str.contains("(?i)loss") & ~line.str.contains(r"(?i)epoch|step|iter|batch|train|[0-9]/[0-9]")
    if not lines.to_frame().select(bare.any()).item():
        return lines
    above = pl.when(bare & ~line.shift().str.contains(r"[:=]\s*[0-9]+\.|(?i)train|loss|acc")).then(
        line.shift()
    )
    return lines.to_frame().select(pl.coalesce(above.str.extract(split) + ": " + line, line)).to_series()


def _by_shape(lines: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
    """One line of each shape, and for every line the number of its shape."""
    zeroed = lines.str.join("\n").item().encode().translate(_DIGITS_TO_ZERO).decode().split("\n")
    in_words = lines.str.extract_all(r"[A-Za-z_@][0-9]+").list.join("")  # `loss1` is not `loss2`
    shapes = pl.DataFrame(
        {"line": lines, "shape": pl.Series(zeroed[: len(lines)], dtype=pl.String) + in_words}
    )
    first = shapes.unique("shape", keep="first", maintain_order=True)
    return first, shapes["shape"].cast(pl.Enum(first["shape"])).to_physical()


def _spans(line: str) -> tuple[Spans, Spans]:
    """The line's numbers, and its words that have a label, such as `optimizer=adam`."""
    numbers: Spans = {}
    spare, bar = iter(_UNLABELLED), ""
    for number in labelled.in_line(line):
        name = number.label
        if line.startswith("%|", number.end):  # a bar, whose label belongs to the count after it
            bar = name if columns.is_epoch(name) else ""
            continue
        if number.total is not None and not name:
            name, bar = bar, ""
        if counter := columns.counter_name(name):
            name = counter
        elif number.total is not None and not columns.is_familiar(name) and not columns.is_series(name):
            name = PROGRESS
        if name := name or next(spare, ""):
            numbers.setdefault(name, (number.start, number.end))
    texts = {
        found[1]: found.span(2)
        for found in _NAMED_WORD.finditer(line)
        if not columns.is_familiar(found[1]) and found[2].lower() not in ("nan", "inf", "tensor")
    }
    return numbers, {name: span for name, span in texts.items() if numbers and name not in numbers}


def _matters(name: str) -> bool:
    tests = (columns.is_familiar, columns.is_rate, columns.is_gradient_norm, columns.is_series)
    return name == PROGRESS or any(test(name) for test in tests)


class _Cells:
    """Where each column stands in each shape of line."""

    def __init__(self, shapes: list[Spans], shape_of_line: pl.Series) -> None:
        self._shape_of_line, self._shapes = shape_of_line.to_numpy(), len(shapes)
        self._places: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
        self.counts = Counter[str]()
        for shape, lines in enumerate(np.bincount(self._shape_of_line).tolist()):
            for name, (start, end) in shapes[shape].items():
                self._places[name].append((shape, start, end - start))
                self.counts[name] += lines

    def cut(self, lines: pl.Series, name: str) -> pl.Series:
        shapes, *spans = np.array(self._places[name]).T
        by_shape = np.zeros((2, self._shapes), dtype=np.int64)
        by_shape[:, shapes] = spans
        start, length = by_shape[:, self._shape_of_line]
        cell = pl.col("line").str.slice(pl.col("start"), pl.col("length"))
        frame = pl.DataFrame({"line": lines, "start": start, "length": length})
        return frame.select(pl.when(pl.col("length") > 0).then(cell)).to_series()
