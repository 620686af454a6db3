"""Which optimizer, with which settings, should I train this PyTorch model with?"""

import importlib
import random
from typing import TYPE_CHECKING, Any

from optadvisor.errors import AdvisorError, InputError

if TYPE_CHECKING:
    from optadvisor.api import recommend, verify
    from optadvisor.report.advice import Advice

__all__ = ["Advice", "AdvisorError", "InputError", "recommend", "verify"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `optadvisor.optim` needs only torch and the commands start at once."""
    if name == "optim":
        return importlib.import_module("optadvisor.optim")
    if name in __all__:
        state = random.getstate()  # some libraries draw on it as they are imported
        api = importlib.import_module("optadvisor.api")
        random.setstate(state)
        return getattr(api, name)
    raise AttributeError(f"module 'optadvisor' has no attribute {name!r}")
