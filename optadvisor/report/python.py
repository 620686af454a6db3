"""The exported Python module. The user's text enters it only through `repr` or as a wrapped comment."""

import textwrap
from dataclasses import dataclass, field
from typing import Any

from optadvisor.catalog.cards import Card
from optadvisor.report import kept
from optadvisor.report.answer import Answer
from optadvisor.report.embedding import embedded, import_lines
from optadvisor.report.literals import importable, literal
from optadvisor.report.options import standing
from optadvisor.report.script_edits import script_edits
from optadvisor.report.settings import describe, fine_print, loop_sentences
from optadvisor.trials import recipe
from optadvisor.verdict.result import Recommendation
from optadvisor.wording import rate, sentence

WIDTH = 100
OPENING = '''"""Optimizer settings, written by optadvisor.

    optimizer, scheduler = configure_optimizers(model)

After each backward pass, call optimizer.step() and then scheduler.step().
"""'''
HELPERS = """\
# ----------------------------------------------------------------------------------------------------
# Nothing below needs editing. It is copied from optadvisor, so that this file runs without it.
# ----------------------------------------------------------------------------------------------------"""
OPTIM = "optadvisor.optim"


@dataclass
class Body:
    """The part of a module that depends on whose optimizer it builds."""

    configure: str  # defines `configure_optimizers(model, steps=N)`
    helpers: list[str] = field(default_factory=list)  # our definitions that it uses, as "module:name"
    constants: list[str] = field(default_factory=list)


def python_module(advice: Answer, recommendation: Recommendation) -> str:
    body = (_keep if recommendation.is_baseline else _build)(advice, recommendation)
    options = {"interval": "step"} | (kept.lightning_options(advice) if recommendation.is_baseline else {})
    known = advice.profile.candidate(recommendation.optimizer)
    lightning = [
        "def lightning_optimizers(module):",
        '    """Return this from a LightningModule\'s `configure_optimizers`."""',
        f"    optimizer, scheduler = configure_optimizers(module, trainer_steps(module, otherwise={advice.steps}))",
        f"    return {{'optimizer': optimizer, 'lr_scheduler': {{'scheduler': scheduler, {repr(options)[1:-1]}}}}}",
    ]
    helpers = [*body.helpers, f"{OPTIM}.lightning:trainer_steps"]
    if known.capabilities.averages_weights:
        lightning.insert(-1, "    use_averaged_weights(module)")
        helpers.append(f"{OPTIM}.lightning:use_averaged_weights")
    copied = embedded(*helpers)
    opening = [OPENING, _header(advice, recommendation), *_edits(advice, recommendation)]
    opening.append(import_lines(copied.imports))
    parts = [
        "\n\n".join(opening),
        body.configure,
        "\n".join(lightning),
        *body.constants,
        HELPERS,
        copied.code,
    ]
    return "\n\n\n".join(parts) + "\n"


def _header(advice: Answer, recommendation: Recommendation) -> str:
    lines = [
        sentence(describe(recommendation, advice.profile)),
        f"From run {advice.run} on {advice.request.source.name!r}.",
    ]
    lines += [standing(advice, recommendation), *filter(None, [fine_print(recommendation, advice.profile)])]
    if probed := recommendation.probed:
        lines.append(
            f"Probed for {probed.steps:,} steps at lr {rate(probed.lr)} and weight decay {rate(probed.weight_decay)}."
        )
    if sentences := loop_sentences(recommendation):
        lines.append(f"Your loop must do as the probes did. {' '.join(sentences)}")
    return "\n".join(
        textwrap.fill(line, WIDTH, initial_indent="# ", subsequent_indent="# ") for line in lines
    )


def _edits(advice: Answer, recommendation: Recommendation) -> list[str]:
    script = advice.profile.script
    if script is None or recommendation.is_baseline:
        return []
    steps = (
        textwrap.fill(edit, WIDTH + 20, initial_indent="# - ", subsequent_indent="#   ")
        for edit in script_edits(script)
    )
    return ["\n".join(["# In your code:", *steps])]


def _keep(advice: Answer, recommendation: Recommendation) -> Body:
    constant = kept.kept_constant(advice, recommendation)
    return Body(kept.kept_function(advice), helpers=[kept.HELPER], constants=[constant])


def _build(advice: Answer, recommendation: Recommendation) -> Body:
    profile, schedule = advice.profile, recommendation.schedule
    known = profile.candidate(recommendation.optimizer)
    body = Body("", helpers=[f"{OPTIM}.groups:groups_by_name", f"{OPTIM}.watch:LoopWatch"])
    if known.origin == "user":
        # Not by an import statement: it may be in the running script, or share a name with a helper.
        constructor = f"your_class({importable(known.class_name, advice.request.source)!r})"
        body.helpers.append(f"{OPTIM}.setups:your_class")
    elif _torch_suffices(known, recommendation, profile.sparse_gradients):
        constructor = f"torch.optim.{known.torch_class}"
    else:
        constructor = known.class_name
        body.helpers.append(f"{OPTIM}:{known.class_name}")

    body.constants.append("\n".join(["PARAMETER_GROUPS = [", *map(_group, recommendation.groups), "]"]))
    groups = ["model", "PARAMETER_GROUPS"]
    if profile.untrained:
        body.constants.append("\n".join(["UNTRAINED = [", *(f"    {n!r}," for n in profile.untrained), "]"]))
        groups.append("UNTRAINED")
    if profile.script:
        groups.append("may_be_frozen=True")
    arguments = [
        f"{name}={literal(value)!r}" for name, value in recipe.fixed_arguments(recommendation).items()
    ]
    arguments += [
        f"{name}=max(1, round({share!r} * steps))" for name, share in known.probe.run_length.items()
    ]
    must_be_started = known.origin == "user" and known.capabilities.averages_weights
    lines = [
        f"def configure_optimizers(model, steps={advice.steps}):",
        '    """Return (optimizer, scheduler) for a run of `steps` updates."""',
        f"    optimizer = {constructor}(",
        f"        groups_by_name({', '.join(groups)}),",
        *(f"        {argument}," for argument in arguments),
        "    )",
        *(["    optimizer.train()"] if must_be_started else []),
        f"    scheduler = WarmupSchedule(optimizer, steps, warmup={schedule.warmup!r}, shape={schedule.shape!r})",
        "    LoopWatch(scheduler)  # warns if your loop does not follow it",
        "    return optimizer, scheduler",
    ]
    body.configure = "\n".join(lines)
    return body


def _torch_suffices(known: Card, recommendation: Recommendation, has_sparse_gradients: bool) -> bool:
    takes_sparse = known.capabilities.sparse_gradients and not recommendation.weight_decay
    # Ours raises on sliced weights, where torch's would silently train something else.
    return (
        bool(known.torch_class)
        and known.capabilities.shardable
        and (takes_sparse or not has_sparse_gradients)
    )


def _group(group: dict[str, Any]) -> str:
    options = [f"        {name!r}: {literal(value)!r}," for name, value in group.items() if name != "params"]
    names = [f"            {name!r}," for name in group["params"]]
    return "\n".join(["    {", *options, "        'params': [", *names, "        ],", "    },"])
