"""The tables' terms in plain words."""

from collections.abc import Sequence

from optadvisor.evidence.behavior import MEANINGS
from optadvisor.report.tables import EDGE_MARK, Table

# By the keys of the tables' columns.
COLUMNS = {
    "range": ("80% range", "Four real runs in five should end within it."),
    "chance": (
        "chance better",
        "That it ends better than the last row, which is what you would use otherwise.",
    ),
    "time": ("step time", "As measured in the probes. 2x is twice as long as the last row's."),
    "state": ("state", "The optimizer's memory, in multiples of the weights."),
    "auc": (
        "AUC",
        "The area under the training loss curve (not ROC). Lower means that the loss fell sooner.",
    ),
    "robustness": ("safe lr range", "How far the rate can vary, among those tried, and score about as well."),
}
GENERAL = {
    "probe": "A whole training run in small, with its own warm-up and decay.",
    "held-out loss": "The loss on data that was not trained on.",
    "forecast": "The score expected at the end of your real run, from the probes and from other models.",
    "behaviour": "The shape of the training loss curve.",
}
AT_THE_EDGE = "The highest or lowest rate that was tried, so its best may lie beyond."


def legend(tables: Sequence[Table]) -> dict[str, str]:
    """Only the terms that these tables use."""
    cells = [row.cells for table in tables for row in table.rows]
    terms = dict(COLUMNS[key] for key in COLUMNS if any(key in row for row in cells))
    if any(row.get("time", "").endswith("ms") for row in cells):
        del terms["step time"]
    terms |= {name: MEANINGS[name] for name in MEANINGS if any(row.get("behavior") == name for row in cells)}
    if any(row.get("lr", "").endswith(EDGE_MARK) for row in cells):
        terms[EDGE_MARK] = AT_THE_EDGE
    return terms


def glossary() -> dict[str, str]:
    return {**GENERAL, **dict(COLUMNS.values()), **{str(name): meaning for name, meaning in MEANINGS.items()}}
