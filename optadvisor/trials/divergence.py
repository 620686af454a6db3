"""Telling an error that a diverged model caused from a fault in the user's code."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from optadvisor.targets.faults import is_device_assert
from optadvisor.trials.values import Outcome

STEPS_BETWEEN_CHECKS = 32  # for divergence; each one waits on the device
# Weights this large overflow in one or two products.
RUNAWAY = 1e8
# How torch, scikit-learn and people complain of numbers that have left their range.
COMPLAINT = re.compile(
    r"\b(nans?|inf|infinity|(non-?)?finite|singular|positive-definite)\b|satisfy the constraint|between 0 and 1",
    re.I,
)


class _Overflow(TorchFunctionMode):
    is_seen = False

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        # Masks hold minus infinity on purpose.
        if isinstance(result, torch.Tensor) and result.is_floating_point() and "empty" not in str(func):
            self.is_seen |= not bool((result < torch.inf).all())
        return result


def has_diverged(
    error: BaseException, losses: list[float], weights: torch.Tensor, again: Callable[[], object]
) -> bool:
    """`losses` are those before the error, and `again` repeats the call that raised it."""
    if not losses:
        return False
    if not (weights.abs().max() < RUNAWAY and losses[-1] - losses[0] < RUNAWAY**0.5 * (abs(losses[0]) + 1)):
        return True
    with suppress(Exception), _Overflow() as overflow:
        again()
    return overflow.is_seen or bool(COMPLAINT.search(str(error.__cause__ or "")))


def outcome_without_device(error: BaseException, losses: list[float]) -> Outcome:
    """A GPU's error surfaces at some later call. Only the last fixed check is sure to have come before it."""
    sure = losses[: len(losses) - len(losses) % STEPS_BETWEEN_CHECKS]
    return Outcome(
        status="diverged" if is_device_assert(error) else "failed",
        steps=len(sure) + 1,
        losses=(*sure, math.nan),
        reason=str(error),
        lost_device=True,
    )
