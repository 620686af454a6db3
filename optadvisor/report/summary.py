"""The result's table and sentences, shared by the terminal, notebooks, the app and the report."""

import html
from dataclasses import dataclass

from optadvisor.report.answer import Answer
from optadvisor.verdict.result import Candidate
from optadvisor.wording import columns, rate

MISSING = "-"


@dataclass(frozen=True)
class Row:
    candidate: Candidate
    cells: dict[str, str]  # by the keys of `headings`


def headings(advice: Answer) -> dict[str, str]:
    return {
        "optimizer": "optimizer",
        "lr": "lr",
        "decay": "decay",
        "score": advice.score_name,
        "auc": "AUC",
        "behavior": "behaviour",
        "robustness": "safe lr range",
        "steps": "probe",
        "time": "ms/step",
        "state": "state",
    }


def rows(advice: Answer) -> list[Row]:
    """Every candidate that was raced, best first. The default baseline ran on other seeds, so it has no row."""
    return [Row(entry, _cells(entry)) for entry in advice.candidates if entry.status != "skipped"]


def _cells(entry: Candidate) -> dict[str, str]:
    def shown(value: float | None, form: str) -> str:
        return MISSING if value is None else form.format(value)

    return {
        "optimizer": entry.optimizer,
        "lr": rate(entry.settings.lr) if entry.settings else MISSING,
        "decay": rate(entry.settings.weight_decay) if entry.settings else MISSING,
        "score": shown(entry.score, "{:#.4g}") if entry.status == "ok" else entry.status,
        "auc": shown(entry.auc, "{:.4g}"),
        "behavior": entry.behavior or MISSING,
        "robustness": shown(entry.robustness, "{:.1f} decades"),
        "steps": shown(entry.probe_steps or None, "{:,}"),
        "time": shown(entry.ms_per_step, "{:.3g}"),
        "state": shown(entry.state_size, "{:.2g}x"),
    }


def plain_text(advice: Answer) -> str:
    blocks = [f"{advice.headline}\n{advice.confidence}"]
    if raced := rows(advice):
        blocks.append(
            columns([list(cells.values()) for cells in (headings(advice), *(row.cells for row in raced))])
        )
    for heading, sentences in sections(advice).items():
        blocks.append("\n".join([f"{heading}:", *(f"- {sentence}" for sentence in sentences)]))
    return "\n\n".join(blocks)


def sections(advice: Answer) -> dict[str, tuple[str, ...]]:
    return {heading: said for heading, said in (("Why", advice.reasons), ("Limits", advice.limits)) if said}


def html_fragment(advice: Answer) -> str:
    def tagged(tag: str, *texts: str) -> str:
        return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

    parts = [tagged("h4", advice.headline), tagged("p", advice.confidence)]
    if raced := rows(advice):
        body = "".join(f"<tr>{tagged('td', *row.cells.values())}</tr>" for row in raced)
        parts.append(f"<table><tr>{tagged('th', *headings(advice).values())}</tr>{body}</table>")
    parts += [
        f"{tagged('b', heading)}<ul>{tagged('li', *said)}</ul>" for heading, said in sections(advice).items()
    ]
    return f"<div>{''.join(parts)}</div>"
