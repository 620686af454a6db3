"""Which optimizer, with which settings, should I train this PyTorch model with?"""

import importlib
from typing import TYPE_CHECKING, Any

from optadvisor.errors import AdvisorError, InputError

if TYPE_CHECKING:
    from optadvisor.api import recommend
    from optadvisor.report.advice import Advice

__all__ = ["Advice", "AdvisorError", "InputError", "recommend"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `optadvisor.optim` needs only torch and the commands start at once."""
    if name == "optim":
        return importlib.import_module("optadvisor.optim")
    if name in __all__:
        return getattr(importlib.import_module("optadvisor.api"), name)
    raise AttributeError(f"module 'optadvisor' has no attribute {name!r}")
