"""A fault in the user's code becomes a message with their file and line."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from optadvisor.errors import AdvisorError, InputError
from optadvisor.files import is_users
from optadvisor.targets.strays import stray_names

OUT_OF_MEMORY = re.compile(
    r"out.of.memory|ALLOC(ATION)?_FAILED|NOT_INITIALIZED when calling `cublasCreate"  # CUDA's libraries
    r"|Invalid buffer size|Insufficient Memory"  # MPS
    r"|not enough memory|paging file is too small|error code: <1455>"  # Windows
    r"|can(no|')t allocate memory|bad_alloc",
    re.I,
)
# ROCm reports an assert as a hardware exception.
DEVICE_ASSERT = re.compile("device-side assert|HSA_STATUS_ERROR_EXCEPTION")
# After these CUDA refuses every later call. The last two are what a failed capture leaves on an older torch.
LOST_DEVICE = re.compile(
    r"illegal (memory access|instruction)|misaligned address|launch (failure|timed out)|uncorrectable ECC"
    r"|outside graph capture|error during capture"
)
UNREPEATABLE = re.compile(
    r"(\S+)[^.:]* does not have a deterministic impl|not deterministic because it uses (\w+)"
)
MIXED_DEVICES = re.compile(
    r"on the same device|on the (expected|same) device|is not a lazy tensor|Placeholder storage has not been alloc"
    r"|Input type \(.*(cuda|MPS).*should be the same|is on cpu|(found|got) (one on |device )?cpu",
    re.I,
)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _search(pattern: re.Pattern[str], error: BaseException | None) -> re.Match[str] | None:
    """Not in our own messages, which quote paths."""
    theirs = (each for each in _chain(error) if not isinstance(each, AdvisorError))
    return next(filter(None, (pattern.search(str(each)) for each in theirs)), None)


def is_out_of_memory(error: BaseException | None) -> bool:
    is_named = any(isinstance(each, MemoryError | torch.OutOfMemoryError) for each in _chain(error))
    return is_named or bool(_search(OUT_OF_MEMORY, error))


def is_device_assert(error: BaseException) -> bool:
    return bool(_search(DEVICE_ASSERT, error))


def has_lost_device(error: BaseException) -> bool:
    """Whether this process can never use its GPU again."""
    return is_device_assert(error) or bool(_search(LOST_DEVICE, error))


def unrepeatable_operation(error: BaseException) -> str | None:
    found = _search(UNREPEATABLE, error)
    return (found[1] or found[2]) if found else None


def _device_remedy(error: BaseException) -> str:
    if is_device_assert(error):
        return " A GPU does not say which line or value was at fault. `--device cpu` will."
    if "MPS" in str(error) and "float64" in str(error):
        return " Use float32, or pass `--device cpu`."
    if not MIXED_DEVICES.search(str(error)):
        return ""
    places = zip(
        traceback.walk_tb(error.__traceback__), traceback.extract_tb(error.__traceback__), strict=False
    )
    users = [(frame, place) for (frame, _), place in places if is_users(place.filename)]
    names = dict.fromkeys(stray_names(*users[-1])) if users else {}
    named = " and ".join(f"`{name}`" for name in names) or "A tensor on that line"
    return (
        f" {named} {'are' if len(names) > 1 else 'is'} on the CPU, while the model and its batch are not. "
        "Move it with `.to(device)`, or make it a buffer of the model, or pass `--device cpu`."
    )


def _place(error: BaseException) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users(frame.filename)]
    return f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""


def _cause(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return (
            f"it called sys.exit({error.code!r}). Put code that exits under `if __name__ == '__main__':`, "
            "and give a script's own arguments after `--`."
        )
    # A loader worker's error arrives with its whole traceback as the message.
    message = str(error).strip()
    message = message.splitlines()[-1] if "Traceback (most recent" in message else message
    if isinstance(error, ModuleNotFoundError):
        message += ". Install it where optadvisor is installed, or put it beside the model file."
    if remedy := _device_remedy(error):
        message = message.splitlines()[0][:500].rstrip(".!") + "." + remedy
    return f"{type(error).__name__}: {message[:1000]}"


@contextmanager
def blame(function: str) -> Iterator[None]:
    try:
        yield
    except AdvisorError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{function} failed{_place(error)}: {_cause(error)}") from error
