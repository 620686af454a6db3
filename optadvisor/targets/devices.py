"""What differs between a CPU and a GPU: finding one, its memory, and making its arithmetic repeat."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from optadvisor.errors import InputError

NEGLIGIBLE_BYTES = 2**27
CONTEXT_BYTES = 2**30  # that each process takes on a GPU for CUDA and its libraries


def find_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    device = torch.device(name)
    if device.type in ("cuda", "mps"):
        present = torch.cuda.device_count() if device.type == "cuda" else torch.mps.device_count()
        if (device.index or 0) >= present:
            raise InputError(f"There is no device {name} here: torch finds {present} of that kind.")
    return device


def enter_device(device: torch.device) -> None:
    if device.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # or cuBLAS need not repeat
        torch.cuda.set_device(device.index or 0)


def is_gpu(device: torch.device) -> bool:
    return device.type != "cpu"


@contextmanager
def repeatably(device: torch.device, strictly: bool) -> Iterator[None]:
    """Use deterministic kernels. `strictly`, one that has no such form raises; only then does attention obey."""
    if not is_gpu(device):
        yield
        return
    cudnn, filling = torch.backends.cudnn, torch.utils.deterministic
    before = torch.get_deterministic_debug_mode(), cudnn.benchmark, filling.fill_uninitialized_memory  # type: ignore[attr-defined]

    def put(mode: int, benchmark: bool, fill: bool) -> None:
        torch.set_deterministic_debug_mode(mode)  # `use_deterministic_algorithms` would import the compiler
        cudnn.benchmark, filling.fill_uninitialized_memory = benchmark, fill  # type: ignore[attr-defined]

    put(2 if strictly else 1, False, False)
    try:
        yield
    finally:
        put(*before)


def unrepeatable(reason: str, notes: Sequence[str] = ()) -> dict[str, Any]:
    """The fields by which a profile says so."""
    return {"unrepeatable": reason, "notes": (*notes, f"The same probe may give other figures: {reason}.")}


def live_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.memory_allocated(device)
    return torch.mps.current_allocated_memory() if device.type == "mps" else 0


def free_memory(device: torch.device) -> None:
    """Let go of earlier trials: an optimizer and its scheduler hold each other, and so their model."""
    if live_bytes(device) > NEGLIGIBLE_BYTES:
        gc.collect()
    if device.type in ("cuda", "mps"):
        getattr(torch, device.type).empty_cache()


def forget_peak(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)


def peak_bytes(device: torch.device) -> int | None:
    """Of live tensors, since `forget_peak`. Only CUDA keeps that count."""
    return torch.cuda.max_memory_allocated(device) if device.type == "cuda" else None


def total_bytes(device: torch.device) -> int | None:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device.index)[1]
    return torch.mps.recommended_max_memory() if device.type == "mps" else None


def room_for(device: torch.device, more: int) -> int:
    """How many processes could share the device, if each needs what this one has reserved at most, and `more`."""
    if device.type != "cuda":
        return 1
    free = torch.cuda.mem_get_info(device.index)[0] + torch.cuda.memory_reserved(device) + CONTEXT_BYTES
    return max(1, free // (torch.cuda.max_memory_reserved(device) + more + CONTEXT_BYTES))
