"""The export of the user's own set-up. It never runs their file, and holds no path."""

import pprint
import re
from typing import Any

from optadvisor.errors import InputError
from optadvisor.report.answer import Answer
from optadvisor.verdict.result import Recommendation

HELPER = "optadvisor.optim.setups:your_setup"
WIDTH = 110


def kept_function(advice: Answer) -> str:
    current = advice.profile.current
    assert current
    stepping = "Step the scheduler once an update."
    if current.plateau:
        stepping = f"Step the scheduler with your metric, once in {current.interval:,} updates."
    return "\n".join(
        [
            f"def configure_optimizers(model, steps={advice.steps}):",
            f'    """Return your own (optimizer, scheduler). {stepping}"""',
            "    return your_setup(model, steps, YOUR_SETUP)",
        ]
    )


def kept_constant(advice: Answer, recommendation: Recommendation) -> str:
    current, source = advice.profile.current, advice.request.source
    assert current
    if not current.function and not current.blueprint:
        raise InputError(
            "Your script builds this set-up itself, so there is no module to export. "
            f"Run it with `optadvisor train {advice.run}`, or export the settings as .json."
        )
    factors, options = current.changes(recommendation.lr, recommendation.weight_decay)
    record = {
        "factors": factors,
        "options": options,
        # Under its own name, which a worker could not always give it.
        "function": re.sub(r"^_model_file_\d+", lambda _: source.path.stem, current.function),
        "optimizer": current.blueprint and current.blueprint.model_dump(),
        "untrained": advice.profile.untrained,
        "plateau": current.plateau and current.plateau.model_dump(),
        "interval": current.interval,
        "curve": current.curve and current.curve.model_dump(),
    }
    return f"YOUR_SETUP = {pprint.pformat(_literal(record), width=WIDTH, compact=True, sort_dicts=False)}"


def lightning_options(advice: Answer) -> dict[str, Any]:
    """What Lightning must be told of the scheduler, beyond stepping it by updates."""
    current = advice.profile.current
    if current is None or current.plateau is None:
        return {}
    return {"frequency": current.interval, "monitor": current.monitor or "val_loss"}


class _Float(float):
    def __repr__(self) -> str:
        return f"float({str(float(self))!r})"


def _literal(value: Any) -> Any:
    """Storage turns tuples, such as betas, into lists; and `inf` is no literal."""
    if isinstance(value, dict):
        return {name: _literal(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return tuple(map(_literal, value))
    return _Float(value) if isinstance(value, float) and value - value != 0 else value
