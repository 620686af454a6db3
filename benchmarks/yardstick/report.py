"""Print the yardstick's figures from the stored results, and draw its chart.

python -m benchmarks.yardstick.report [--development]
"""

import sys
from collections import Counter
from itertools import pairwise
from statistics import fmean, median

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.yardstick import BENCHMARKS, DATA_SET, DEVELOPMENT, SET_ASIDE, WORKLOADS, sweep
from benchmarks.yardstick.arenas import BASELINES
from benchmarks.yardstick.figures import HARM, Figures, gain, tested
from benchmarks.yardstick.measure import BUDGETS, OPTIONS_BUDGET, PEER_BUDGETS
from benchmarks.yardstick.results import Results

MEAN_TARGETS, WORST_TARGETS = (0.6, 0.85, 1.0, 1.05, 1.1), (-0.5, 0, 0.5, 0.8, 0.95)
CHANCE_BINS = (0, 0.5, 0.8, 0.95, 1.01)
COST_TOLERANCE = 0.3
BUDGET_NAMES = [f"`{runs}x`" for runs in BUDGETS]


def table(title, header, rows):
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")


def means(gaps):
    return [fmean(some) for some in gaps.values()]


def summary(gaps, combine=fmean):
    return f"{combine(means(gaps)):.2f}" if gaps else "–"


def count(gaps):
    return f"{sum(map(len, gaps.values()))} on {len(gaps)}"


def share(part, whole):
    return f"{part} of {whole} ({part / whole:.0%})" if whole else "–"


def peer_gaps(figures, name, **key):
    return figures.gaps(kind="peer", name=name, **key)


def print_gaps(figures):
    ours = [figures.race_gaps(runs) for runs in BUDGETS]
    optuna = [peer_gaps(figures, "optuna", budget=runs) for runs in BUDGETS]
    rows = [
        ["Mean", *map(summary, ours)],
        ["Its target", *MEAN_TARGETS],
        ["Worst workload", *(summary(gaps, min) for gaps in ours)],
        ["Its target", *WORST_TARGETS],
        ["Races, on workloads", *map(count, ours)],
        ["Optuna's mean", *map(summary, optuna)],
        ["Optuna's worst", *(summary(gaps, min) for gaps in optuna)],
        ["Studies, on workloads", *(count(gaps) if gaps else "–" for gaps in optuna)],
    ]
    if any(release := [peer_gaps(figures, "release", budget=runs) for runs in BUDGETS]):
        rows.append(["The last release's mean", *map(summary, release)])
        rows.append(["Its worst", *(summary(gaps, min) for gaps in release)])
        rows.append(["Its races, on workloads", *(count(gaps) if gaps else "–" for gaps in release)])
    table("Gap closed from the usual default", ["", *BUDGET_NAMES], rows)
    print()
    for name in ("prior", "lr_find"):
        if gaps := peer_gaps(figures, name):
            print(f"{name}: mean {summary(gaps)}, worst {summary(gaps, min)} ({count(gaps)})")
    for runs, theirs in ((0.3, 3), (1, 10)):
        pair = figures.race_gaps(runs), peer_gaps(figures, "optuna", budget=theirs)
        pair = [{name: gaps[name] for name in pair[0].keys() & pair[1].keys()} for gaps in pair]
        print(
            f"Ours at {runs}x {summary(pair[0])}, Optuna at {theirs}x {summary(pair[1])}, on {len(pair[0])}"
        )


def print_workloads(figures, workloads):
    columns = [peer_gaps(figures, "prior"), *map(figures.race_gaps, BUDGETS)]
    rows = [
        [
            f"`{workload}`",
            *(f"{abs(tested(figures.anchors[workload, name])):.4g}" for name in BASELINES),
            *(f"{fmean(gaps[workload]):.2f}" if workload in gaps else "–" for gaps in columns),
        ]
        for workload in workloads
        if (workload, "best") in figures.anchors
    ]
    table("By workload", ["Workload", "Default", "Decent", "Sweep's best", "No probes", *BUDGET_NAMES], rows)


def print_switches(figures):
    def harm(**key):
        switches, harmful = figures.switches(**key)
        return f"{len(harmful)} / {len(switches)} / {len(figures.find(kind='race', **key))}"

    rows = [
        [name, *(harm(baseline=name, budget=runs) for runs in BUDGETS), harm(baseline=name)]
        for name in BASELINES
    ]
    table("Harmful switches / switches / races", ["Baseline", *BUDGET_NAMES, "All"], rows)
    switches, harmful = figures.switches()
    print(f"\nHarmful: {share(len(harmful), len(switches))}")
    for race in harmful[:10]:
        print(
            f"- {race['workload']} at {race['budget']:g}x from {race['baseline']}: {figures.gain(race):.1%}"
        )
    guesses = [
        race for race in figures.find(kind="race", verdict="unmeasured") if not race["pick"]["is_baseline"]
    ]
    lost = sum(figures.gain(race) < -HARM for race in guesses)
    print(f"Best guesses under `unmeasured` that lost as much: {share(lost, len(guesses))}")

    def found(**key):
        races = figures.real_gains(**key)
        return share(sum(race["verdict"] == "switch" for race in races), len(races))

    rows = [[name, *(found(baseline=name, budget=runs) for runs in BUDGETS)] for name in BASELINES]
    rows.append(["all", *(found(budget=runs) for runs in BUDGETS)])
    table("Real gains that got a switch", ["Baseline", *BUDGET_NAMES], rows)


def print_calibration(figures):
    held = [*(figures.covered(budget=runs) for runs in BUDGETS), figures.covered()]
    row = ["Runs inside", *(share(sum(runs), len(runs)) for runs in held)]
    table("The 80% intervals", ["", *BUDGET_NAMES, "All"], [row])
    rows = []
    for low, high in pairwise(CHANCE_BINS):
        if pairs := [pair for pair in figures.chances() if low <= pair[0] < high]:
            said, true = map(fmean, zip(*pairs, strict=True))
            rows.append([f"{low} to {min(high, 1)}", f"{said:.2f}", f"{true:.2f}", len(pairs)])
    table("The chance of being better", ["`chance_better`", "Its mean", "True share", "Pairs of runs"], rows)


def print_options(figures):
    key = {"kind": "race", "budget": OPTIONS_BUDGET, "baseline": "default"}
    gaps = figures.gaps("smallest-change", goal="best adamw", **key)
    print(
        f"\nsmallest-change, to AdamW's best: mean {summary(gaps)}, worst {summary(gaps, min)} ({count(gaps)})"
    )
    timed = [race for race in figures.find(**key) if "equal time" in race]
    for rival in ("best", "default") if timed else ():
        gains = {
            f"{race['workload']} seed {race['seed']}": gain(
                tested(race["equal time"]["fastest"]),
                tested(race["equal time"]["best"]) if rival == "best" else figures.anchor(race, rival),
            )
            for race in timed
        }
        worse = [f"{where} {lead:.1%}" for where, lead in gains.items() if lead < -HARM]
        print(f"fastest at equal time loses to {rival} in {share(len(worse), len(timed))}", *worse, sep="; ")


def print_costs():
    entries = [entry for workload in WORKLOADS for entry in Results("costs", workload).entries]
    rows = []
    for name in entries[0]["measured"] if entries else ():
        ratios = [entry["modelled"][name] / entry["measured"][name] for entry in entries]
        near = sum(abs(ratio - 1) <= COST_TOLERANCE for ratio in ratios)
        rows.append([name, share(near, len(ratios)), *(f"{pick(ratios):.2f}" for pick in (min, median, max))])
    table(
        "A step's cost: modelled over measured", ["Optimizer", "Within 30%", "Least", "Median", "Most"], rows
    )
    print_commits(entries)


def print_commits(entries):
    print("\nMeasured at:", dict(Counter(entry["commit"] for entry in entries)))


def print_sweeps():
    rows = []
    for workload in WORKLOADS:
        profile, runs = sweep.read_profile(workload), sweep.read_rows(workload)
        full = sum(run["length"] == 1 for run in sweep.read_table(workload))
        name = f"**`{workload}`**" if workload in SET_ASIDE else f"`{workload}`"
        rows.append(
            [name, DATA_SET[workload], f"{profile.parameters:,}", f"{profile.steps:,}", full, len(runs)]
        )
    header = ["Workload", "Data set", "Trained parameters", "Steps", "Full runs swept", "All runs"]
    table("The sweeps; those in bold are set aside", header, rows)


def _plot(axes, figures, title):
    ours = {runs: figures.race_gaps(runs) for runs in BUDGETS}
    optuna = {runs: peer_gaps(figures, "optuna", budget=runs) for runs in PEER_BUDGETS}
    workloads = ours[BUDGETS[0]].keys()
    for name, line, width in (("optadvisor", ours, 3), ("Optuna, from our starting points", optuna, 1.5)):
        # Means compare only on the same workloads.
        whole = {runs: fmean(means(gaps)) for runs, gaps in line.items() if gaps and gaps.keys() == workloads}
        axes.plot(list(whole), list(whole.values()), marker="o", label=name, linewidth=width)
    if (prior := peer_gaps(figures, "prior")) and prior.keys() == workloads:
        axes.axhline(fmean(means(prior)), color="C2", linestyle="--", label="our prior, with no probes")
    for level, label in ((0, "AdamW at 1e-3"), (1, "the sweep's best")):
        axes.axhline(level, color="grey", linestyle=":")
        axes.annotate(label, (0.085, level), xytext=(0, 3), textcoords="offset points", color="dimgrey")
    axes.set(xscale="log", xlim=(0.08, 12), xlabel="Budget, in real runs")
    axes.set_title(f"{title}, {len(workloads)} workloads", fontsize=10)
    axes.set_xticks(BUDGETS, [f"{runs}x" for runs in BUDGETS])
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(y=0.12)


def draw(by_title):
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    panels = figure.subplots(1, len(by_title), sharey=True, squeeze=False)[0]
    for axes, (title, figures) in zip(panels, by_title.items(), strict=True):
        _plot(axes, figures, title)
    panels[0].set_ylabel("Mean gap closed")
    figure.legend(*panels[-1].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    with rc_context({"svg.hashsalt": "yardstick"}):
        figure.savefig(BENCHMARKS.parent / "docs" / "yardstick.svg", metadata={"Date": None, "Creator": None})


def main(workloads):
    print_sweeps()
    folders = {"Real races": "races", "Replays on the sweeps": "replays"}
    by_title = {title: Figures(folder, workloads) for title, folder in folders.items()}
    by_title = {title: figures for title, figures in by_title.items() if figures.find(kind="race")}
    for title, figures in by_title.items():
        print(f"\n## {title}")
        print_gaps(figures)
        print_workloads(figures, workloads)
        print_switches(figures)
        print_calibration(figures)
        print_options(figures)
        print_commits(figures.entries)
    print_costs()
    if by_title and workloads == SET_ASIDE:
        draw(by_title)


if __name__ == "__main__":
    main(DEVELOPMENT if "--development" in sys.argv else SET_ASIDE)
