"""The evidence as tables. Only figures that can be compared share a column."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from optadvisor.report.scores import digits, span
from optadvisor.report.unmeasured import is_meaningless
from optadvisor.verdict.result import Candidate, Findings, Probed
from optadvisor.wording import chance, figure, percent, rate, size

MISSING = "-"
EDGE_MARK = "*"
PROBE_DIGITS = 4
Length = tuple[int, float]  # a probe's steps, and its share of the data


@dataclass(frozen=True)
class Row:
    candidate: Candidate
    cells: dict[str, str]  # by the keys of the table's headings


@dataclass(frozen=True)
class Table:
    title: str
    headings: dict[str, str]
    rows: list[Row]
    needed: tuple[str, ...] = ()  # columns that the user asked about, which a narrow screen must keep

    @classmethod
    def of(cls, title: str, headings: dict[str, str], rows: list[Row]) -> "Table":
        """Without the columns that nothing is known of."""
        known = {
            key: name for key, name in headings.items() if any(row.cells[key] != MISSING for row in rows)
        }
        return cls(title, headings, rows).with_columns(known)

    def with_columns(self, keys: Iterable[str]) -> "Table":
        kept = list(keys)
        rows = [Row(row.candidate, {key: row.cells[key] for key in kept}) for row in self.rows]
        return replace(self, headings={key: self.headings[key] for key in kept}, rows=rows)

    @property
    def grid(self) -> list[list[str]]:
        return [list(cells.values()) for cells in (self.headings, *(row.cells for row in self.rows))]


def raced(findings: Findings) -> list[Candidate]:
    """Best first, and then the baseline as it is."""
    others = [one for one in findings.candidates if one.status != "skipped" and one != findings.baseline]
    is_known = findings.baseline.status != "skipped" or (others and findings.forecast)
    return [*others, findings.baseline] if is_known else others


def label(entry: Candidate, findings: Findings) -> str:
    if entry != findings.baseline:
        is_own = entry.settings is not None and entry.settings.is_baseline
        return entry.name.replace("your", "your retuned", 1) if is_own else entry.name
    return f"{entry.name} now" if findings.profile.current else f"default {entry.name}"


def _cell(value: float | None, form: Callable[[float], str]) -> str:
    return MISSING if value is None else form(value)


def forecast_table(findings: Findings) -> Table | None:
    """Each optimizer at its settings for the real run. Every figure here is for that length."""
    entries = [one for one in raced(findings) if one.settings]
    if not entries or is_meaningless(findings):
        return None
    headings = {
        "optimizer": "optimizer",
        "lr": "lr",
        "decay": "weight decay",
        "forecast": findings.score_name,
        "range": "80% range",
        "chance": "chance better",
        "time": "step time",
        "memory": "peak memory",
        "state": "state",
    }
    rows = [Row(one, _forecast_cells(one, findings)) for one in entries]
    title = f"{'Forecast' if findings.forecast else 'Settings'} for your {findings.steps:,} steps"
    return replace(Table.of(title, headings, rows), needed=("memory",) if findings.request.memory else ())


def _forecast_cells(entry: Candidate, findings: Findings) -> dict[str, str]:
    assert entry.settings
    is_baseline, shown = entry == findings.baseline, digits(findings)
    interval = findings.forecast.baseline if is_baseline and findings.forecast else entry.forecast
    is_relative = any(one.measured_cost for one in findings.candidates)
    cost = 1 if is_baseline else entry.measured_cost
    has_peaks = any(one.peak_bytes for one in findings.candidates)
    return {
        "optimizer": label(entry, findings),
        "lr": rate(entry.settings.lr),
        "decay": rate(entry.settings.weight_decay),
        "forecast": figure(interval.score, shown) if interval else MISSING,
        "range": span(interval, shown) if interval else MISSING,
        "chance": chance(entry.forecast.chance_better) if entry.forecast and not is_baseline else MISSING,
        "time": _cell(cost, "{:.1f}x".format)
        if is_relative
        else _cell(entry.ms_per_step, "{:.3g} ms".format),
        "memory": _cell(entry.peak_bytes, size),
        "state": MISSING if has_peaks else _cell(entry.state_size, "{:.2g}x".format),
    }


def probe_of(entry: Candidate, findings: Findings) -> Probed | None:
    """The probe behind its score. The first release stored its confirmed leader's later runs there instead."""
    pairs = findings.confirmation
    is_replaced = not findings.options and pairs and pairs.optimizer == entry.optimizer
    return None if is_replaced and entry != findings.baseline else entry.probed


def is_doubled(entry: Candidate, findings: Findings) -> bool:
    """Whether it is the baseline, and its optimizer also ran as a candidate."""
    others = (one for one in raced(findings) if one != entry)
    return entry == findings.baseline and any(one.optimizer == entry.optimizer for one in others)


def _ran_as_it_is(entry: Candidate) -> bool:
    probed, own = entry.probed, entry.settings
    return bool(probed and own and (probed.lr, probed.weight_decay) == (own.lr, own.weight_decay))


def probe_label(entry: Candidate, findings: Findings) -> str:
    """A probe of the baseline's optimizer at another rate is not the baseline."""
    return label(entry, findings) if entry == findings.baseline and _ran_as_it_is(entry) else entry.name


def by_length(findings: Findings) -> dict[Length, list[Candidate]]:
    """Probes that can be compared. Runs of the first release hold only each optimizer's longest."""
    if findings.heats:
        return {
            (probed.steps, probed.data_fraction): list(heat)
            for heat in findings.heats
            if (probed := heat[0].probed)
        }
    groups: dict[Length, list[Candidate]] = {}
    entries = [
        one for one in raced(findings) if one.probed and (_ran_as_it_is(one) or not is_doubled(one, findings))
    ]
    for entry in entries:
        # Where the probe was not stored, it had as much of the data as the other finalists'.
        peers = (probe_of(one, findings) for one in (entry, *entries) if one.finalist == entry.finalist)
        probed = next(filter(None, peers), entry.probed)
        assert probed
        groups.setdefault((entry.probe_steps, probed.data_fraction), []).append(entry)
    return groups


def length_words(length: Length) -> str:
    steps, fraction = length
    return f"{steps:,} steps{f' on {percent(fraction)} of the data' * (fraction < 1)}"


def probe_tables(findings: Findings) -> list[Table]:
    """What was measured: a table for each length of probe, with the rate that each probe really had."""
    others = dict.fromkeys(name for one in raced(findings) for name in list(one.other_scores)[1:])
    headings = {
        "optimizer": "optimizer",
        "lr": "lr",
        "decay": "weight decay",
        "score": findings.score_name,
        **{f"other {name}": name for name in others},
        "auc": "AUC",
        "behavior": "behaviour",
        "robustness": "safe lr range",
    }
    tables: list[Table] = []
    for length, entries in by_length(findings).items():
        rows = [Row(one, _probe_cells(one, findings, others)) for one in entries]
        title = "Measured in probes of" if tables else "Measured in short trial runs (probes) of"
        if length == (findings.steps, 1):
            title = "Measured in trial runs (probes) of all"
        tables.append(Table.of(f"{title} {length_words(length)}", headings, rows))
    return tables


def _fold(decades: float) -> str:
    factor = float(f"{10**decades:.2g}")
    return f"{factor:g}-fold" if factor > 1 else "very narrow"


def _probe_cells(entry: Candidate, findings: Findings, others: Iterable[str]) -> dict[str, str]:
    def measured(value: float) -> str:
        return figure(value, PROBE_DIGITS)

    probed = probe_of(entry, findings)
    are_rates_its = entry.rates_at in (None, probed) and not is_doubled(entry, findings)
    mark = EDGE_MARK if are_rates_its and entry.edge in ("lowest", "highest") else ""
    return {
        "optimizer": probe_label(entry, findings),
        "lr": rate(probed.lr) + mark if probed else MISSING,
        "decay": rate(probed.weight_decay) if probed else MISSING,
        "score": _cell(entry.score, measured) if entry.status == "ok" else entry.status,
        **{f"other {name}": _cell(entry.other_scores.get(name), measured) for name in others},
        "auc": _cell(entry.auc, measured),
        "behavior": entry.behavior or MISSING,
        "robustness": _cell(entry.robustness if are_rates_its else None, _fold),
    }
