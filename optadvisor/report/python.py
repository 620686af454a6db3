"""The exported Python module. The user's text enters it only through `repr` or as a wrapped comment."""

import ast
import textwrap
from importlib.resources import files
from typing import Any

from optadvisor.catalog.cards import card
from optadvisor.report.answer import Answer
from optadvisor.report.settings import describe, loop_sentences
from optadvisor.trials import recipe
from optadvisor.verdict.result import Recommendation
from optadvisor.wording import rate

WIDTH = 100
OPENING = '''"""Optimizer settings, written by optadvisor.

    optimizer, scheduler = configure_optimizers(model)

After each backward pass, call optimizer.step() and then scheduler.step().
"""'''
LIGHTNING = '''def lightning_optimizers(module):
    """Return this from a LightningModule's `configure_optimizers`."""
    optimizer, scheduler = configure_optimizers(module)
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}'''


def python_module(advice: Answer, recommendation: Recommendation) -> str:
    imports, *definitions = (
        _call_theirs(advice) if recommendation.is_baseline else _build(advice, recommendation)
    )
    opening = "\n\n".join([OPENING, _header(advice, recommendation), imports])
    return "\n\n\n".join([opening, definitions[0], LIGHTNING, *definitions[1:]]) + "\n"


def _header(advice: Answer, recommendation: Recommendation) -> str:
    lines = [f"{describe(recommendation)}.", f"From run {advice.run} on {advice.request.source.name!r}."]
    if recommendation == advice.recommendation:
        lines.append(f"Verdict: {advice.verdict}. {advice.confidence}")
    else:
        lines.append(f"For {advice.steps:,} steps. Chosen by name, and not confirmed against the baseline.")
    if probed := recommendation.probed:
        lines.append(
            f"Probed for {probed.steps:,} steps at lr {rate(probed.lr)} and weight decay {rate(probed.weight_decay)}."
        )
    if sentences := loop_sentences(recommendation):
        lines.append(f"Your loop must do as the probes did. {' '.join(sentences)}")
    return "\n".join(
        textwrap.fill(line, WIDTH, initial_indent="# ", subsequent_indent="# ") for line in lines
    )


def _build(advice: Answer, recommendation: Recommendation) -> list[str]:
    known, schedule = card(recommendation.optimizer), recommendation.schedule
    takes_sparse = known.capabilities.sparse_gradients and not recommendation.weight_decay
    torch_suffices = known.torch_class and (takes_sparse or not advice.profile.sparse_gradients)
    constructor = f"torch.optim.{known.torch_class}" if torch_suffices else known.class_name
    imports = "import math\nimport warnings\nfrom collections.abc import Iterable\n"
    imports += "from typing import Any\n\nimport torch"
    if not torch_suffices:
        imports += f"\n\nfrom optadvisor.optim import {known.class_name}"
    arguments = [f"{name}={value!r}" for name, value in recipe.fixed_arguments(recommendation).items()]
    arguments += [
        f"{name}=max(1, round({share!r} * steps))" for name, share in known.probe.run_length.items()
    ]
    configure = [
        f"def configure_optimizers(model, steps={advice.steps}):",
        '    """Return (optimizer, scheduler) for a run of `steps` updates."""',
        f"    optimizer = {constructor}(",
        f"        groups_by_name(model, PARAMETER_GROUPS, {tuple(getattr(advice.profile, 'untrained', ()))!r}),",
        *(f"        {argument}," for argument in arguments),
        "    )",
        f"    return optimizer, WarmupSchedule(optimizer, steps, warmup={schedule.warmup!r}, shape={schedule.shape!r})",
    ]
    return [
        imports,
        "\n".join(configure),
        "\n".join(["PARAMETER_GROUPS = [", *map(_group, recommendation.groups), "]"]),
        *_embedded("optim/groups.py", "WRAPPER_NAMES", "unwrapped", "groups_by_name"),
        *_embedded("optim/schedule.py", "rate_factor", "WarmupSchedule"),
    ]


def _group(group: dict[str, Any]) -> str:
    options = [f"        {name!r}: {value!r}," for name, value in group.items() if name != "params"]
    names = [f"            {name!r}," for name in group["params"]]
    return "\n".join(["    {", *options, "        'params': [", *names, "        ],", "    },"])


def _call_theirs(advice: Answer) -> list[str]:
    source, current = advice.request.source, advice.profile.current
    assert current
    if source.in_memory:
        imports = "import pkgutil"
        # At import, because importing ours from the export may then take over the name of theirs.
        loading = f"your_function = pkgutil.resolve_name({current.function!r})"
    else:
        imports = "import contextlib\nimport os\nimport runpy\nimport sys"
        loading = f"""\
def your_function(model, steps):
    path, folder = {str(source.path)!r}, {source.folder!r}
    arguments, sys.argv = sys.argv, [path, *{list(source.arguments)!r}]
    sys.path.insert(0, os.path.dirname(path))
    try:
        with contextlib.chdir(folder if os.path.isdir(folder) else "."):
            return runpy.run_path(path)["configure_optimizers"](model, steps)
    finally:
        sys.argv = arguments"""
    configure = f'''\
def configure_optimizers(model, steps={advice.steps}):
    """Return (optimizer, scheduler) from your own function, which no candidate beat."""
    parts = setup_parts(your_function(model, steps))
    optimizer = next(part for part in parts if isinstance(part, torch.optim.Optimizer))
    schedulers = [part for part in parts if part is not optimizer]
    return optimizer, schedulers[0] if schedulers else torch.optim.lr_scheduler.LambdaLR(optimizer, lambda _: 1)'''
    return [
        f"{imports}\nfrom typing import Any\n\nimport torch",
        f"{loading}\n\n\n{configure}",
        *_embedded("targets/model_file/current.py", "setup_parts"),
    ]


def _name(node: ast.stmt) -> str | None:
    return ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else getattr(node, "name", None)


def _embedded(module: str, *names: str) -> list[str]:
    """The very code that the probes ran, read as text because importing it would import torch."""
    code = files("optadvisor").joinpath(module).read_text(encoding="utf-8")
    nodes = (node for node in ast.parse(code).body if _name(node) in names)
    return [ast.get_source_segment(code, node) or "" for node in nodes]
