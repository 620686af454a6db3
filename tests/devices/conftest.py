"""These tests run on an imitated GPU, or on the one that OPTADVISOR_TEST_DEVICE names."""

import os
from functools import cache

import pytest

from optadvisor.slot import Slot
from tests.devices.imitation import imitate_cuda

REAL = os.environ.get("OPTADVISOR_TEST_DEVICE", "cpu")


def use(monkeypatch, device):
    monkeypatch.setattr("tests.loaded.SLOT", Slot(device, lambda note: None))
    return device


@pytest.fixture
def cuda(monkeypatch):
    """A device that captures graphs, and has its own kernels and memory."""
    if REAL == "cuda":
        return use(monkeypatch, REAL)
    imitate_cuda(monkeypatch)
    return "cpu"


@cache
def lazy_device():
    from torch._lazy import ts_backend

    ts_backend.init()
    return "lazy"


@pytest.fixture
def foreign(monkeypatch):
    """A device whose tensors do not mix with the CPU's."""
    return use(monkeypatch, lazy_device() if REAL == "cpu" else REAL)
