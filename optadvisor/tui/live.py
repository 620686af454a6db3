"""A race as its events have told it so far."""

import math
from dataclasses import dataclass, field

from optadvisor.events import Event, Progress
from optadvisor.report.advice import Advice
from optadvisor.report.plots import Line, Plot, curves_plot
from optadvisor.session.events import RunStarted, Standings, TrialAdvanced, TrialEnded
from optadvisor.trials.values import Trial

MOST_CURVES = 10
MOST_POINTS = 120


@dataclass
class Live:
    run: str | None = None
    progress: Progress = field(default_factory=lambda: Progress("Starting", 0))
    standings: Advice | None = None
    ended: int = 0
    _curves: dict[str, tuple[Trial, list[tuple[float, float]]]] = field(default_factory=dict)
    _colours: dict[str, int] = field(default_factory=dict)

    def hear(self, event: Event) -> None:
        match event:
            case RunStarted(run):
                self.run = run
            case Progress():
                self.progress = event
            case Standings(advice):
                self.standings = advice
            case TrialAdvanced(trial, step, loss) if trial.steps and math.isfinite(loss):
                self._curve(trial).append((step, loss))
            case TrialEnded(trial, _, curve) if trial.steps:
                self.ended += 1
                self._curve(trial)[:] = curve

    def _curve(self, trial: Trial) -> list[tuple[float, float]]:
        return self._curves.setdefault(trial.model_dump_json(), (trial, []))[1]

    def colour(self, optimizer: str) -> int:
        return self._colours.setdefault(optimizer, len(self._colours))

    def plot(self) -> Plot | None:
        """The latest probes of the length that was last begun. Other lengths would not compare."""
        drawn = [(trial, points) for trial, points in self._curves.values() if points]
        if not drawn:
            return None
        latest = drawn[-1][0]
        lines = [
            Line(name, tuple(points[:: len(points) // (MOST_POINTS + 1) + 1]), self.colour(name))
            for trial, points in drawn
            if (trial.steps, trial.data_fraction) == (latest.steps, latest.data_fraction)
            and (name := trial.settings.optimizer)
        ]
        share = f" on {latest.data_fraction:.0%} of the data" * (latest.data_fraction < 1)
        caption = f"The latest probes of {latest.steps:,} steps{share}."
        is_noiseless = self.standings is not None and self.standings.profile.noiseless
        return curves_plot(lines[-MOST_CURVES:], caption, is_noisy=not is_noiseless)
