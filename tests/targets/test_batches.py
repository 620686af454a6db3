from collections import OrderedDict, UserDict, namedtuple
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_sequence

from optadvisor.targets.batches import copy_to, digest, leaves, tensors

Pair = namedtuple("Pair", "x text")


@dataclass(frozen=True, slots=True)
class Frozen:
    x: torch.Tensor
    text: list


class Holder:
    def __init__(self, x):
        self.x = x


X = torch.arange(6.0).view(3, 2)
FORMS = [
    (X, ["a", "b"], 3, None),
    Pair(X, "a"),
    {"x": X, "nested": [{"y": np.ones(2)}]},
    OrderedDict(x=X),
    UserDict(x=X),
    MappingProxyType({"x": X}),
    Frozen(X, ["a"]),
    Holder(X),
    [X[0], X[1, :1]],
]


@pytest.mark.parametrize("batch", FORMS, ids=lambda batch: type(batch).__name__)
def test_a_batch_reaches_the_device_unchanged_in_form(batch):
    moved = copy_to(batch, torch.device("meta"))
    assert type(moved) is type(batch)
    assert len(list(leaves(moved))) == len(list(leaves(batch)))
    assert {tensor.device.type for tensor in tensors(moved)} == {"meta"}


@pytest.mark.parametrize("batch", FORMS, ids=lambda batch: type(batch).__name__)
def test_editing_a_copy_leaves_the_original(batch):
    before = digest(batch)
    copied = copy_to(batch, torch.device("cpu"))
    assert digest(copied) == before
    tensors(copied)[0].add_(1)
    assert digest(batch) == before != digest(copied)


def test_a_packed_sequence_keeps_its_sizes_on_the_cpu():
    moved = copy_to(pack_sequence([X, X[:2]]), torch.device("meta"))
    assert (moved.data.device.type, moved.batch_sizes.device.type) == ("meta", "cpu")
