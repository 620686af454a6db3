"""The result's table, and the evidence for the row under the cursor."""

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import DataTable

from optadvisor.evidence.behavior import MEANINGS
from optadvisor.report.advice import Advice
from optadvisor.report.page import NOT_COMPARABLE, Plot, is_starred
from optadvisor.report.summary import Row, rows
from optadvisor.terminal.table import GAP, fitted_table
from optadvisor.tui.frame import Words
from optadvisor.tui.themes import line_colour
from optadvisor.wording import rate

SCROLLBAR = 1


class _Table(DataTable[Text]):
    """Left and right are left to the screen, whose tabs they turn."""

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("cursor_left", "cursor_right")


def _detail(row: Row, advice: Advice) -> str:
    entry = row.candidate
    said = [f"{entry.name}:"]
    if entry.note:
        said.append(f"{entry.note.removesuffix('.')}.")
    if is_starred(row, advice):
        said.append(f"* {NOT_COMPARABLE}")
    if entry.behavior:
        said.append(entry.behavior_evidence or MEANINGS[entry.behavior])
    if entry.safe_rates and entry.safe_rates[0] < entry.safe_rates[1]:
        said.append(
            f"Rates from {rate(entry.safe_rates[0])} to {rate(entry.safe_rates[1])} do about as well."
        )
    if entry.prior:
        said.append(f"Prior, not measured here: {entry.prior}")
    return " ".join(said)


class Candidates(Vertical):
    _advice: Advice | None = None
    _colours: dict[str, str]

    def compose(self) -> ComposeResult:
        yield _Table(cursor_type="row")
        yield Words(classes="muted")

    def show(self, advice: Advice, curves: Plot | None) -> None:
        self._advice = advice
        self._colours = {line.label: line_colour(line.colour) for line in curves.lines} if curves else {}
        self.on_resize()

    def on_resize(self) -> None:
        if self._advice is None or not self.size.width:
            return
        table = self.query_one(_Table)
        cursor = table.cursor_row
        names, *body = fitted_table(self._advice, self.size.width - GAP - SCROLLBAR)
        table.clear(columns=True).add_columns(*names)
        for name, *cells in body:
            style = "dim" if name.endswith("*") else ""
            table.add_row(Text(name, self._colours.get(name, style)), *(Text(cell, style) for cell in cells))
        table.move_cursor(row=cursor)

    def on_data_table_row_highlighted(self, event: DataTable.RowHighlighted) -> None:
        assert self._advice
        for row in rows(self._advice)[max(event.cursor_row, 0) :][:1]:
            self.query_one(Words).say(_detail(row, self._advice))
