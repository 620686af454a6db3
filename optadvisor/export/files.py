"""Choosing an export by its suffix, and writing it."""

from pathlib import Path

from optadvisor.advice.recommendation import recommendation_of
from optadvisor.advice.result import Advice, Recommendation
from optadvisor.errors import InputError
from optadvisor.export.python import python_module
from optadvisor.files import check_writable, strict_json, write_atomically
from optadvisor.workload.source import Source

SUFFIXES = (".py", ".json", ".html")


def check_destination(path: Path, source: Source, *, force: bool) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot export to {path}: the name must end in .py, .json or .html.")
    check_writable(path, force=force)
    if path.resolve() == source.path:
        raise InputError(f"{path} is the model file itself. Choose another name for the export.")


def chosen(advice: Advice, optimizer: str | None) -> Recommendation:
    """The recommendation, or any other measured candidate's best settings."""
    wanted = optimizer and optimizer.strip().lower()
    if wanted is None or (wanted == advice.recommendation.optimizer and advice.verdict == "switch"):
        return advice.recommendation
    measured = {entry.optimizer: entry for entry in advice.candidates if entry.status == "ok"}
    if wanted not in measured or (settings := measured[wanted].settings) is None:
        raise InputError(
            f"Run {advice.run} has no settings for {optimizer!r}. It measured: {', '.join(measured) or 'none'}."
        )
    return recommendation_of(settings, measured[wanted].probed, advice.profile)


def export_text(advice: Advice, suffix: str, optimizer: str | None = None) -> str:
    recommendation = chosen(advice, optimizer)
    if suffix.lower() == ".py":
        return python_module(advice, recommendation)
    if suffix.lower() == ".json":
        verdict = advice.verdict if recommendation == advice.recommendation else None
        content = {"schema": 1, "steps": advice.steps, "verdict": verdict, "recommendation": recommendation}
        return strict_json(content) + "\n"
    from optadvisor.export.report import report_html  # its plotting library is slow to import

    return report_html(advice)


def export_file(advice: Advice, path: Path, *, optimizer: str | None = None, force: bool = False) -> None:
    path = path.expanduser()
    check_destination(path, advice.request.source, force=force)
    write_atomically(path, export_text(advice, path.suffix, optimizer))
