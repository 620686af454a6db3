"""Print the yardstick's tables from the stored results, and draw the README's chart.

python -m benchmarks.yardstick.report
"""

from statistics import fmean

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.yardstick import BENCHMARKS, SET_ASIDE, WORKLOADS
from benchmarks.yardstick.measure import PEER_BUDGETS, Results

BUDGETS = (0.3, 1, 3, 10)
PEERS = {"fixed list": "Full runs of a fixed list", "hyperband": "Optuna TPE with Hyperband"}


def gap_closed(workload, losses):
    anchors = Results(workload, "peers").entries
    default, best = (fmean(anchors[name]["losses"]) for name in ("default", "best"))
    return max(-1, (default - fmean(losses)) / (default - best)) if losses else 0.0


def race_gap(workload, runs):
    races = Results(workload, "race").entries.values()
    return fmean(
        gap_closed(workload, r["losses"]) for r in races if (r["budget"], r["baseline"]) == (runs, "default")
    )


def peer_gap(workload, name):
    return gap_closed(workload, Results(workload, "peers").entries[name]["losses"])


def strategies():
    """(strategy, budget) -> the gap closed on each workload."""
    table = {("optadvisor", runs): {w: race_gap(w, runs) for w in WORKLOADS} for runs in BUDGETS}
    for peer, label in PEERS.items():
        table |= {
            (label, runs): {w: peer_gap(w, f"{peer} {runs}x") for w in WORKLOADS} for runs in PEER_BUDGETS
        }
    return table | {("Lightning's lr_find", 0.1): {w: peer_gap(w, "lr_find") for w in WORKLOADS}}


def print_switches():
    for baselines in (("default", "best"), ("best",)):
        races = [
            (w, r)
            for w in WORKLOADS
            for r in Results(w, "race").entries.values()
            if r["baseline"] in baselines
        ]
        excess = [
            (
                f"{w} at {race['budget']}x",
                fmean(race["losses"]) / fmean(Results(w, "peers").entries[race["baseline"]]["losses"]) - 1,
            )
            for w, race in races
            if race["verdict"] == "switch"
        ]
        worse = [f"{where}: {share:.1%}" for where, share in excess if share > 0]
        print(
            f"Against {' or '.join(baselines)}: {len(races)} races, {len(excess)} switches, {len(worse)} worse {worse}"
        )


def draw(table):
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for name in dict.fromkeys(name for name, _ in table):
        points = [
            (runs, fmean(gaps.values())) for (strategy, runs), gaps in table.items() if strategy == name
        ]
        axes.plot(
            *zip(*points, strict=True), marker="o", label=name, linewidth=3 if name == "optadvisor" else 1.5
        )
    for level, label in ((0, "AdamW at 1e-3"), (1, "the best of a 96-run sweep")):
        axes.axhline(level, color="grey", linestyle=":")
        axes.annotate(label, (0.085, level), xytext=(0, 3), textcoords="offset points", color="dimgrey")
    axes.set(
        xscale="log", xlim=(0.08, 12), xlabel="Cost, in real runs", ylabel="Mean gap closed, nine workloads"
    )
    axes.set_xticks([0.1, *BUDGETS], [f"{runs}x" for runs in (0.1, *BUDGETS)])
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(y=0.12)
    figure.legend(loc="outside upper center", ncols=4, frameon=False, fontsize=8.5)
    with rc_context({"svg.hashsalt": "yardstick"}):
        figure.savefig(BENCHMARKS.parent / "docs" / "yardstick.svg", metadata={"Date": None, "Creator": None})


def main():
    table = strategies()
    print("| Strategy | Budget | All nine | The three set aside | Worst |\n|---|---|---|---|---|")
    for (name, runs), gaps in table.items():
        aside = fmean(gaps[workload] for workload in SET_ASIDE)
        print(f"| {name} | {runs}x | {fmean(gaps.values()):.2f} | {aside:.2f} | {min(gaps.values()):.2f} |")
    print(
        "\n| Workload | Default | Sweep's best |",
        " | ".join(f"{runs}x" for runs in BUDGETS),
        "|\n" + "|---" * 7 + "|",
    )
    for workload in WORKLOADS:
        anchors = [
            f"{fmean(Results(workload, 'peers').entries[name]['losses']):.4g}" for name in ("default", "best")
        ]
        gaps = [f"{table['optadvisor', runs][workload]:.2f}" for runs in BUDGETS]
        print(f"| `{workload}` |", " | ".join(anchors + gaps), "|")
    print()
    print_switches()
    draw(table)


if __name__ == "__main__":
    main()
