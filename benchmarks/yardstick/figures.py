"""The yardstick's figures, from stored results. Every score here is better when lower."""

from collections import defaultdict
from statistics import fmean

from benchmarks.yardstick.results import Results

FLOOR, CAP = -1, 1.25  # so that no one workload carries a mean
HARM, REAL_GAIN = 0.01, 0.03  # shares of the baseline's score


def gap_closed(score, start, goal):
    """None where the goal is no better than the start."""
    return min(CAP, max(FLOOR, (start - score) / (start - goal))) if goal < start else None


def gain(score, baseline):
    return (baseline - score) / abs(baseline)


def tested(entry):
    return fmean(entry["test"])


class Figures:
    def __init__(self, folder, workloads):
        found = {workload: Results(folder, workload) for workload in workloads}
        self.entries = [{**entry, "workload": name} for name in workloads for entry in found[name].entries]
        self.anchors = {(entry["workload"], entry["name"]): entry for entry in self.find(kind="anchor")}

    def find(self, **key):
        return [entry for entry in self.entries if key.items() <= entry.items()]

    def anchor(self, entry, name):
        return tested(self.anchors[entry["workload"], name])

    def gaps(self, part=None, goal="best", **key):
        """Workload -> the gap closed from the usual default by each of its entries, or by a part of each."""
        gaps = defaultdict(list)
        for entry in self.find(**key):
            score = tested(entry[part] if part else entry)
            gap = gap_closed(score, self.anchor(entry, "default"), self.anchor(entry, goal))
            if gap is not None:
                gaps[entry["workload"]].append(gap)
        return dict(gaps)

    def race_gaps(self, budget):
        return self.gaps("pick", kind="race", baseline="default", budget=budget)

    def gain(self, race):
        return gain(tested(race["pick"]), self.anchor(race, race["baseline"]))

    def switches(self, **key):
        """The races that ended in `switch`, and the harmful among them."""
        switches = self.find(kind="race", verdict="switch", **key)
        return switches, [race for race in switches if self.gain(race) < -HARM]

    def real_gains(self, **key):
        """The races in which the sweep's best, the pick or the challenger gains enough on the baseline."""

        def best_known(race):
            ours = [tested(race[part]) for part in ("pick", "challenger") if part in race]
            return min(self.anchor(race, "best"), *ours)

        races = self.find(kind="race", **key)
        return [
            race for race in races if gain(best_known(race), self.anchor(race, race["baseline"])) >= REAL_GAIN
        ]

    def _forecasts(self, **key):
        """(option, the baseline's entry). A forecast is of the validation score, and is judged on it."""
        return [
            (race[part], self.anchors[race["workload"], race["baseline"]])
            for race in self.find(kind="race", **key)
            for part in ("pick", "challenger")
            if part in race and race[part]["forecast"]
        ]

    def covered(self, **key):
        """For each full-length run of a pick or a challenger, whether its 80% interval held it."""
        # An accuracy is stored as its negative, and no loss here is negative.
        return [
            option["forecast"]["low"] <= abs(score) <= option["forecast"]["high"]
            for option, _ in self._forecasts(**key)
            for score in option["validation"]
        ]

    def chances(self, **key):
        """(`chance_better`, whether it was better) for each pair of full-length runs on one seed."""
        return [
            (option["forecast"]["chance_better"], ours < theirs)
            for option, baseline in self._forecasts(**key)
            if not option["is_baseline"]
            for ours, theirs in zip(option["validation"], baseline["validation"], strict=True)
        ]
