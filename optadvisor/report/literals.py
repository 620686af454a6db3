"""Stored values, as an export must write them."""

import math
import re
from typing import Any

from optadvisor.targets.source import Source


class _Float(float):
    def __repr__(self) -> str:
        return f"float({str(float(self))!r})"


def literal(value: Any) -> Any:
    """For `repr`. Storage turns tuples, such as betas, into lists; and `inf` is no literal."""
    if isinstance(value, dict):
        return {name: literal(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return tuple(map(literal, value))
    return _Float(value) if isinstance(value, float) and not math.isfinite(value) else value


def importable(name: str, source: Source) -> str:
    """A "module:name", with the model file under its own name, which a worker could not always give it."""
    return re.sub(r"^_model_file_\d+", lambda _: source.path.stem, name)
