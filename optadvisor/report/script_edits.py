"""What to change in a script so that it trains with an export."""

from collections.abc import Sequence

from optadvisor.targets.script.facts import BY_HAND, Fact, Understanding


def script_edits(script: Understanding) -> list[str]:
    """A sentence for each edit."""
    replaced = script.replaced
    if script.framework:
        return _framework_edits(script.framework, replaced)
    optimizers = [_place(fact) for fact in replaced if fact.label == "Optimizer"] or [""]
    edits = [
        "Import `configure_optimizers` from the export.",
        f"Replace the optimizer{optimizers[0]} by `optimizer, scheduler = configure_optimizers({_model(script)})`.",
    ]
    edits += [f"Remove the optimizer{place}, and its calls." for place in optimizers[1:]]
    edits += [f"Remove {_needless(fact)}{_place(fact)}." for fact in replaced if fact.label != "Optimizer"]
    edits.append("Call `scheduler.step()` after each `optimizer.step()`.")
    return list(dict.fromkeys(edits))


def _framework_edits(framework: str, replaced: Sequence[Fact]) -> list[str]:
    place = next((_place(fact) for fact in replaced if fact.label == "Optimizer"), "")
    if framework == "lightning":
        return [f"Replace the body of `configure_optimizers`{place} by `return lightning_optimizers(self)`."]
    return [
        f"Give the Trainer{place} `optimizers=configure_optimizers(model)`. It then ignores its own "
        "arguments for the rate, the decay and the schedule."
    ]


def _needless(fact: Fact) -> str:
    if fact.label == BY_HAND:
        return "the setting of the rate"
    return "the old scheduler's step" if ".step(" in fact.text else "the old scheduler"


def _model(script: Understanding) -> str:
    """What holds the optimizer's parameters under the names that were probed."""
    # A ParameterDict takes modules and loose tensors alike.
    parts = ", ".join(f"{part!r}: {part}" for part in script.parts)
    return f"torch.nn.ParameterDict({{{parts}}})" if parts else "model"


def _place(fact: Fact) -> str:
    return f" on line {fact.line} of {fact.file}" if fact.file and fact.line else ""
