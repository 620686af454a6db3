"""Each optimizer's evidence, as the result reports it."""

import math
from dataclasses import dataclass

import numpy as np

from optadvisor.catalog.priors import prior
from optadvisor.evidence.curves import averaged_down
from optadvisor.evidence.rates import open_side, safe_range
from optadvisor.forecast.costs import state_size, step_cost
from optadvisor.forecast.lineup import TOO_LARGE, line_up
from optadvisor.targets.profile import Profile
from optadvisor.trials.observation import Fidelity, Observation
from optadvisor.trials.values import Settings
from optadvisor.verdict.clock import Clock
from optadvisor.verdict.decisions import Decisions
from optadvisor.verdict.judgement import Judgement
from optadvisor.verdict.options import forecast_of, peak_of
from optadvisor.verdict.recommendation import probed
from optadvisor.verdict.result import Candidate, Edge, Exit
from optadvisor.verdict.standings import NEAR_BEST, Standing, behavior_of, best_of

MOST_PATH_POINTS = 400
NOT_RACED = "the budget ran out first"


def shown_score(score: float, profile: Profile) -> float | None:
    """The score as the user defined it, not turned so that lower is better."""
    return (-score if profile.maximize else score) if math.isfinite(score) else None


@dataclass(frozen=True)
class Entries:
    judged: Judgement
    decisions: Decisions
    clock: Clock

    def field(self, baseline: Candidate) -> tuple[Candidate, ...]:
        """Best first. The user's own set-up follows those that ran, and the rest follow that."""
        judged, profile = self.judged, self.judged.profile
        standings, lineup = judged.choice.standings, line_up(judged.request, profile)
        order = dict.fromkeys((*filter(None, [judged.leader]), *judged.choice.ranked, *standings))
        raced = [
            name
            for name in order
            if name in standings and (name in judged.rivals or not profile.candidate(name).is_baseline)
        ]
        field = [self._raced(standings[name]) for name in raced] + [baseline] * bool(profile.current)
        field += [self._skipped(name, NOT_RACED, "budget") for name in lineup.first if name not in standings]
        for name, reason in lineup.skipped.items():
            if name not in standings:
                field.append(self._skipped(name, reason, "memory" if reason == TOO_LARGE else "unsuited"))
        return tuple(field)

    def baseline(self) -> Candidate:
        """By its own runs on fresh seeds, or else by its optimizer's probe that is most like it."""
        judged, forecaster = self.judged, self.judged.forecaster
        settings = forecaster.space.baseline
        own = [
            seen for seen in judged.observations if seen.optimizer == settings.optimizer and seen.trial.steps
        ]
        paired = [
            s for s in own if s.purpose == "baseline" or (s.purpose, s.settings) == ("verify", settings)
        ]
        if not own:
            return self._skipped(settings.optimizer, NOT_RACED, "budget").model_copy(
                update={"settings": settings}
            )
        nearest = min(
            own, key=lambda s: (-s.trial.steps, abs(math.log((s.settings.lr or 1) / (settings.lr or 1))))
        )
        run = max(paired, key=lambda seen: seen.trial.steps, default=nearest)
        contest = forecaster.contests([forecaster.baseline])[0] if judged.has_forecast else None
        entry = self._measured(Standing(run, judged.observations, judged.profile.noiseless), settings)
        facts = {
            "settings": settings,
            "forecast": contest and forecast_of(contest, judged.profile),
        }
        return entry.model_copy(update=facts)

    def heats(self) -> tuple[tuple[Candidate, ...], ...]:
        """Each optimizer's best probe at the longest length that several shared, and at the one that most did."""
        everything, noiseless = self.judged.observations, self.judged.profile.noiseless
        lengths: dict[Fidelity, dict[str, list[Observation]]] = {}
        for seen in everything:
            if seen.purpose == "search":
                lengths.setdefault(seen.fidelity, {}).setdefault(seen.optimizer, []).append(seen)
        shared = sorted((at for at in lengths if len(lengths[at]) > 1), reverse=True) or sorted(lengths)[-1:]
        shown = dict.fromkeys([*shared[:1], *sorted(shared, key=lambda at: -len(lengths[at]))[:1]])
        heats = (sorted(map(best_of, lengths[at].values()), key=lambda seen: seen.merit) for at in shown)
        return tuple(
            tuple(self._measured(Standing(best, everything, noiseless), best.settings) for best in heat)
            for heat in heats
        )

    def _skipped(self, optimizer: str, reason: str, left: Exit) -> Candidate:
        profile = self.judged.profile
        name, peak = profile.candidate(optimizer).name, peak_of(optimizer, (), profile)
        return Candidate(
            optimizer=optimizer, name=name, status="skipped", note=reason, left=left, peak_bytes=peak
        )

    def _raced(self, standing: Standing) -> Candidate:
        judged, name = self.judged, standing.optimizer
        point = judged.points.get(name)
        entry = self._measured(standing, point and judged.forecaster.space.settings(point))
        if name in judged.choice.too_large:
            return entry.model_copy(update={"left": "memory", "note": TOO_LARGE})
        if entry.status != "ok":
            return entry
        facts: dict[str, object] = {"finalist": True}
        if name in self.decisions.dropped and name != judged.leader:
            facts = {
                "left": "trailed",
                "note": f"it trailed after probes of {self.decisions.dropped[name]:,} steps",
            }
        if judged.has_forecast:
            facts["forecast"] = forecast_of(judged.contests[name], judged.profile)
            facts["safe_rates"] = entry.settings and self._safe_rates(entry.settings)
        pairs = judged.pairs(name)
        if pairs and len(pairs.ours) > 1 and all(run.outcome.status == "ok" for run in pairs.ours):
            # Some classes need several seeds.
            finding = behavior_of(pairs.ours, judged.observations, judged.profile.noiseless)
            if not finding.too_few_points:
                facts |= {"behavior": finding.behavior, "behavior_evidence": finding.evidence}
        return entry.model_copy(update=facts)

    def _safe_rates(self, settings: Settings) -> tuple[float, float] | None:
        """How far the rate can move, with all else as it is, before the real run's forecast is clearly worse."""
        forecaster = self.judged.forecaster
        chosen = forecaster.space.point(settings)
        tried = {seen.settings.lr for seen in forecaster.probes if seen.optimizer == settings.optimizer}
        if not forecaster.space.arms[chosen.arm].has_rate or len(tried) < 2:
            return None
        line = forecaster.supported(forecaster.line(chosen.arm, 0, forecaster.space.whole))
        others = (settings.lr * math.exp(rate - chosen.rate) for rate in line.rate)
        rates = [settings.lr, *(lr for lr in others if lr != settings.lr)]
        scores = forecaster.expected([forecaster.space.point(settings.changed(lr=lr)) for lr in rates])
        # Measured from the chosen rate, so that the range holds it.
        scores[1:] = np.maximum(scores[1:], np.nextafter(scores[0], np.inf))
        low, high = safe_range(zip(rates, scores.tolist(), strict=True), NEAR_BEST * abs(scores[0]))
        return float(f"{settings.lr * low:.2g}"), float(f"{settings.lr * high:.2g}")

    def _measured(self, standing: Standing, settings: Settings | None) -> Candidate:
        """`settings` are those for the real run."""
        best, name, profile = standing.best, standing.optimizer, self.judged.profile
        outcome, known = best.outcome, prior(name)
        entry = Candidate(
            optimizer=name,
            name=profile.candidate(name).name,
            status=outcome.status,
            probe_steps=best.trial.steps,
            probed=probed(best.trial),
            step_cost=round(step_cost(name, profile), 2),
            state_size=round(state_size(name, profile), 1),
            peak_bytes=peak_of(name, standing.everything, profile),
            prior=known.summary if known else None,
            curve=averaged_down(outcome.losses),
        )
        if outcome.status != "ok" or settings is None:
            note = outcome.reason or "it diverged at every rate that was tried"
            behavior = "diverged" if outcome.status == "diverged" else None
            return entry.model_copy(update={"note": note, "behavior": behavior, "left": outcome.status})
        finding = standing.finding
        evidence = {
            "settings": settings,
            "score": shown_score(best.score, profile),
            "other_scores": outcome.other_scores,
            "auc": standing.auc,
            "behavior": None if finding.too_few_points else finding.behavior,
            "behavior_evidence": finding.evidence,
            "robustness": None if standing.robustness is None else round(standing.robustness, 2),
            "ms_per_step": self.clock.milliseconds(name),
            "measured_cost": self.clock.measured_cost(name),
            "rates": [(lr, shown_score(score, profile)) for lr, score in standing.rates if score < math.inf],
            "rates_at": probed(best_of(standing.line).trial) if standing.line else None,
            "edge": _edge(standing),
            "path": outcome.path[:: len(outcome.path) // MOST_PATH_POINTS + 1] + outcome.path[-1:],
        }
        return Candidate.model_validate(dict(entry) | evidence)


def _edge(standing: Standing) -> Edge | None:
    if len(standing.rates) < 2:
        return "only"
    sides: dict[int, Edge] = {-1: "lowest", 1: "highest"}
    return sides.get(open_side(standing.rates))
