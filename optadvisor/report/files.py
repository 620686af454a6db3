"""Choosing an export by its suffix, and writing it."""

from pathlib import Path

from optadvisor.errors import InputError
from optadvisor.files import check_writable, strict_json, write_atomically
from optadvisor.report.answer import Answer
from optadvisor.report.options import offer_of
from optadvisor.report.page import report_html
from optadvisor.report.python import python_module
from optadvisor.report.script_edits import script_edits
from optadvisor.targets.source import Source
from optadvisor.verdict.recommendation import chosen, option_of
from optadvisor.verdict.result import Recommendation

SUFFIXES = (".py", ".json", ".html")


def check_destination(path: Path, source: Source, *, force: bool) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot export to {path}: the name must end in .py, .json or .html.")
    check_writable(path, force=force)
    if path.resolve() == source.path:
        raise InputError(f"{path} is the file that was raced. Choose another name for the export.")


def _exported(advice: Answer, optimizer: str | None, option: str | None) -> tuple[Recommendation, int]:
    """The settings, and the steps that they are for."""
    if option is None:
        return chosen(advice, optimizer), advice.steps
    if optimizer is not None:
        raise InputError("Give an option or an optimizer, not both.")
    offer = offer_of(option_of(advice, option), advice)
    return offer.option.recommendation, offer.steps


def export_text(advice: Answer, suffix: str, optimizer: str | None = None, option: str | None = None) -> str:
    """For the recommendation, for another of the options, or for any measured optimizer's best settings."""
    recommendation, steps = _exported(advice, optimizer, option)
    if suffix.lower() == ".py":
        return python_module(advice.model_copy(update={"steps": steps}), recommendation)
    if suffix.lower() == ".json":
        verdict = advice.verdict if (recommendation, steps) == (advice.recommendation, advice.steps) else None
        content = {"schema": 1, "steps": steps, "verdict": verdict, "recommendation": recommendation}
        return strict_json(content) + "\n"
    return report_html(advice)


def export_file(
    advice: Answer,
    path: Path,
    *,
    optimizer: str | None = None,
    option: str | None = None,
    force: bool = False,
) -> None:
    path = path.expanduser()
    check_destination(path, advice.request.source, force=force)
    write_atomically(path, export_text(advice, path.suffix, optimizer, option))


def edits_to_make(
    advice: Answer, path: Path, optimizer: str | None = None, option: str | None = None
) -> list[str]:
    """What to change in the user's script, so that it trains with the export at `path`."""
    script = advice.profile.script
    if script is None or path.suffix.lower() != ".py" or _exported(advice, optimizer, option)[0].is_baseline:
        return []
    return script_edits(script)
