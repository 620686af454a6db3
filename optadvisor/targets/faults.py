"""A fault in the user's code becomes a message with their file and line."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from optadvisor.errors import AdvisorError, InputError
from optadvisor.files import is_users


def is_out_of_memory(error: BaseException | None) -> bool:
    if error is None:
        return False
    named = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return named or "can't allocate memory" in str(error) or is_out_of_memory(error.__cause__)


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
    return f"{type(error).__name__}: {message[:1000]}"


@contextmanager
def blame(function: str) -> Iterator[None]:
    try:
        yield
    except AdvisorError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{function} failed{_place(error)}: {_cause(error)}") from error
