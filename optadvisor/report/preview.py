"""What can be said before a race: what was understood, who would run, and for how long."""

import math
from dataclasses import dataclass

from optadvisor.report.budgets import BUDGET_TERMS, budget_table
from optadvisor.request import Budget, Request
from optadvisor.search.outlook import outlook
from optadvisor.targets.profile import HELD_OUT_KINDS, ROLES, Profile
from optadvisor.targets.script.facts import Understanding
from optadvisor.targets.source import Source
from optadvisor.verdict.result import Prospect
from optadvisor.verdict.validity import standing_doubt
from optadvisor.wording import rate

START_UP_SECONDS = 3
NAMES_SHOWN = 3
SMALL_BUDGET = Budget(runs=0.3)  # the first of those that `check` lists


@dataclass(frozen=True)
class Preview:
    candidates: tuple[str, ...]
    skipped: dict[str, str]
    seconds: float  # expected
    problem: str | None  # why the verdict would be "unmeasured"
    budgets: tuple[Prospect, ...] = ()  # the one that was asked for, and larger ones


def preview(request: Request, profile: Profile, workers: int) -> Preview:
    """`profile.steps` must be known."""
    ahead = outlook(request, profile, workers)
    loading = START_UP_SECONDS + profile.timing.load_seconds
    budgets = tuple(
        one.model_copy(update={"seconds": loading + one.seconds})
        for one in (ahead.asked, *ahead.larger)
        if one
    )
    if ahead.asked is None:
        problem = "This budget buys no trial run, so the answer would be a guess."
        return Preview(ahead.entrants, ahead.skipped, loading, problem, budgets)
    seconds = min(budgets[0].seconds, request.budget.seconds or math.inf)
    return Preview(ahead.entrants, ahead.skipped, seconds, standing_doubt(profile), budgets)


def understood(profile: Profile, workers: int) -> dict[str, list[str]]:
    """Labelled lines for `check`."""
    facts = {
        "Model": [f"{profile.parameters:,} trainable parameters on {profile.device}"],
        "Groups": _groups(profile),
        **(_of_script(profile.script) if profile.script else _of_model_file(profile)),
        "Candidates": [f"{own.name}, your own" for own in profile.own_candidates],
        "Step time": [f"{1000 * profile.timing.step_seconds:,.1f} ms for the forward and backward passes"],
        "Noticed": list(profile.notes),
        "Not seen": list(profile.script.unseen if profile.script else ()),
    }
    if doubt := standing_doubt(profile):
        facts["Problem"] = [doubt]
    elif profile.steps:
        request = Request(source=Source(target=""), budget=SMALL_BUDGET)
        table = budget_table(preview(request, profile, workers).budgets)
        facts["Budget"] = [*table.splitlines(), *BUDGET_TERMS]
    elif profile.script:
        facts["Budget"] = [
            "That depends on the run's length, which could not be seen. Pass --steps or --epochs."
        ]
    return {label: lines for label, lines in facts.items() if any(lines)}


def _of_script(script: Understanding) -> dict[str, list[str]]:
    facts: dict[str, list[str]] = {}
    for fact in script.facts:
        place = f" ({fact.file}, line {fact.line})" if fact.file and fact.line else ""
        facts.setdefault(fact.label, []).append(fact.text + place)
    return facts


def _of_model_file(profile: Profile) -> dict[str, list[str]]:
    length = (
        f"{profile.steps:,} steps" if profile.steps else "not given: set STEPS, or pass --steps or --epochs"
    )
    if profile.steps and profile.steps_per_epoch and not profile.full_batch:
        length += f", {float(f'{profile.steps / profile.steps_per_epoch:.3g}'):,g} epochs"
    score = "the held-out loss"
    if profile.own_score:
        score = f"your evaluate(), {'higher' if profile.maximize else 'lower'} is better"
    loop = [f"batch size {profile.batch_size}"] if profile.batch_size else []
    loop += [f"{name} {value}" for name, value in profile.loop.model_dump(exclude_defaults=True).items()]
    loop += ["sparse gradients"] * profile.sparse_gradients + ["full batches"] * profile.full_batch
    return {
        "Run": [length],
        "Loop": [", ".join(loop)],
        "Score": [f"{score}, on {HELD_OUT_KINDS[profile.held_out]}"],
        "Baseline": [_baseline(profile)],
    }


def _groups(profile: Profile) -> list[str]:
    lines = []
    for group in profile.groups:
        more = f" and {len(group.names) - NAMES_SHOWN} more" if len(group.names) > NAMES_SHOWN else ""
        scale = f", rate × {group.lr_scale:g}" if group.lr_scale != 1 else ""
        lines.append(
            f"{ROLES[group.role]} ({group.size:,}{scale}): {', '.join(group.names[:NAMES_SHOWN])}{more}"
        )
    return lines


def _baseline(profile: Profile) -> str:
    current = profile.current
    if current is None:
        return "AdamW at 1e-3, decay 0.01, 5% warm-up, linear decay"
    return f"your {current.name} at {rate(current.lr)}, with {current.scheduler or 'no schedule'}"
