"""Naming the tensor that the user's code left on the CPU."""

import linecache
import re
from collections.abc import Iterator
from functools import reduce
from inspect import getattr_static
from traceback import FrameSummary
from types import FrameType

import torch
from torch import nn

MAKER = re.compile(
    r"torch\.(tensor|as_tensor|from_numpy|zeros|ones|full|empty|eye|arange|linspace|rand(n|int|perm)?|[A-Z]\w*Tensor)"
)


def _attribute(owner: object, name: str) -> object:
    """Without running a property."""
    if isinstance(owner, nn.Module):
        for table in (owner._parameters, owner._buffers, owner._modules):
            if name in table:
                return table[name]
    return getattr_static(owner, name, None)


def _is_on_cpu(value: object) -> bool:
    if isinstance(value, nn.Module):
        return any(map(_is_on_cpu, (*value.parameters(), *value.buffers())))
    return isinstance(value, torch.Tensor) and value.is_cpu and value.dim() > 0


def stray_names(frame: FrameType, place: FrameSummary) -> Iterator[str]:
    """Whatever the failing expression mentions that is on the CPU, or makes a tensor there."""
    lines = range(place.lineno or 1, (place.end_lineno or place.lineno or 1) + 1)
    text = "".join(linecache.getline(place.filename, line) for line in lines)
    known = {**frame.f_globals, **frame.f_locals}
    for dotted in re.findall(r"(?<![\w.])[A-Za-z_][\w.]*", text):
        first, *rest = dotted.split(".")
        if MAKER.fullmatch(dotted) and "device" not in text:
            yield f"{dotted}(...)"
        for depth in range(len(rest) + 1):
            value = reduce(_attribute, rest[:depth], known.get(first))
            if _is_on_cpu(value) and (depth == len(rest) or isinstance(value, torch.Tensor)):
                yield ".".join([first, *rest[:depth]])
                break
