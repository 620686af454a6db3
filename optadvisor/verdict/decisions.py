"""What the search decided, stored when it did."""

from optadvisor.record import Record


class Decisions(Record):
    overfits: bool | None = None  # none until probes that could show it leave little doubt
    dropped: dict[str, int] = {}  # each optimizer that trailed, and the steps of its longest probe by then
    settled: bool = False  # more probes would have changed nothing
