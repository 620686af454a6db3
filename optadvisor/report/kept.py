"""The export of the user's own set-up. It never runs their file, and holds no path."""

import pprint
from typing import Any

from optadvisor.errors import InputError
from optadvisor.report.answer import Answer
from optadvisor.report.literals import importable, literal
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
        "function": importable(current.function, source),
        "optimizer": current.blueprint and current.blueprint.model_dump(),
        "untrained": advice.profile.untrained,
        "plateau": current.plateau and current.plateau.model_dump(),
        "interval": current.interval,
        "curve": current.curve and current.curve.model_dump(),
    }
    return f"YOUR_SETUP = {pprint.pformat(literal(record), width=WIDTH, compact=True, sort_dicts=False)}"


def lightning_options(advice: Answer) -> dict[str, Any]:
    """What Lightning must be told of the scheduler, beyond stepping it by updates."""
    current = advice.profile.current
    if current is None or current.plateau is None:
        return {}
    return {"frequency": current.interval, "monitor": current.monitor or "val_loss"}
