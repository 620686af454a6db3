"""The advice in plain words: the answer, how sure it is, why, and what was not measured."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from optadvisor.catalog.cards import YOUR_SETUP
from optadvisor.forecast.carry import is_restrained
from optadvisor.guide.content import Criterion
from optadvisor.guide.tree import consult
from optadvisor.report.settings import describe, loop_sentences
from optadvisor.search.plan import REFINES_FROM, least_budget
from optadvisor.targets.profile import HELD_OUT_KINDS
from optadvisor.trials.observation import Observation
from optadvisor.verdict.assessment import Assessment
from optadvisor.verdict.confirmation import Duel
from optadvisor.verdict.findings import NOT_RACED
from optadvisor.verdict.result import Candidate, Recommendation
from optadvisor.wording import listed, rate

DECIDERS: dict[Criterion, str] = {
    "auc": "its lower AUC",
    "behavior": "its steadier behaviour",
    "robustness": "its robustness to the rate",
    "cost": "its lower step cost",
}


@dataclass(frozen=True)
class Explanation:
    found: Assessment
    recommendation: Recommendation
    field: Sequence[Candidate]
    baseline: Candidate

    @property
    def score_name(self) -> str:
        return self.found.profile.score_name

    @property
    def _baseline_name(self) -> str:
        return "your set-up" if self.found.profile.current else "the default (AdamW at 1e-3)"

    def _name(self, optimizer: str) -> str:
        return self.found.profile.candidate(optimizer).name

    def headline(self) -> str:
        settings, is_theirs = describe(self.recommendation), self.recommendation.is_baseline
        if self.found.verdict == "switch":
            return f"Use {settings}."
        if self.found.verdict == "keep":
            return f"Keep {settings}." if is_theirs else f"Keep the default, {settings}."
        return (
            f"Not measured. Stay with {settings}."
            if is_theirs
            else f"Not measured. The guide's answer is {settings}."
        )

    def confidence(self) -> str:
        found, profile = self.found, self.found.profile
        batch = f" at batch size {profile.batch_size}" if profile.batch_size else ""
        said = [f"For {found.real_steps:,} steps{batch}."]
        if found.verdict == "unmeasured":
            return " ".join([*said, self._why_unmeasured()])
        leader = self.field[0]
        if found.verdict == "switch" and leader.safe_rates and leader.safe_rates[0] < leader.safe_rates[1]:
            said.append(
                f"Rates from {rate(leader.safe_rates[0])} to {rate(leader.safe_rates[1])} do about as well."
            )
        if found.duel is None:
            said.append(
                f"{leader.name} leads, but is unconfirmed: it has not met {self._baseline_name} on fresh seeds."
            )
        else:
            said.append(self._duel_result(found.duel, leader.name))
        return " ".join(said)

    def _duel_result(self, duel: Duel, leader: str) -> str:
        count = len(duel.ours)
        seeds = f"{duel.gain.wins} of {count} fresh seed{'s' * (count > 1)}"
        scores = f"{self.score_name} {self._mean(duel.ours)} against {self._mean(duel.theirs)}"
        if 0 < duel.gain.noise < math.inf:
            scores += f", noise ±{duel.gain.noise:.2g}"
        if merit := self.found.other_merit:
            return f"It matched {self._baseline_name} on fresh seeds ({scores}), with {merit}."
        if self.found.verdict == "switch":
            return f"It beat {self._baseline_name} on {seeds} ({scores})."
        if duel.is_ahead:
            return (
                f"The best candidate, {leader}, won on {seeds} ({scores}), but by less than {self._baseline_name} "
                f"could make up in the rest of the run. A budget of {REFINES_FROM}x would compare them at full length."
            )
        return f"The best candidate, {leader}, was not clearly better: it won on {seeds} ({scores})."

    def _mean(self, runs: Sequence[Observation]) -> str:
        mean = fmean(run.score for run in runs)
        return f"{-mean if self.found.profile.maximize else mean:.4g}" if math.isfinite(mean) else "diverged"

    def _why_unmeasured(self) -> str:
        found = self.found
        has_probes = any(seen.trial.steps for seen in found.observations)
        if has_probes and not found.has_learned and (found.is_long_enough or not found.ranking.leader):
            longer = f"{max(math.ceil(4 * (found.request.budget.runs or 0)), 10)}x"
            return (
                "Nothing learned: no probe ended clearly better than the untrained model. Check the data and the "
                f"loss, or allow longer probes with a budget of {longer}."
            )
        return f"The budget did not buy probes long enough to mean anything. {least_budget(found.profile)}"

    def reasons(self) -> Iterator[str]:
        guidance = consult(self.found.request.answers)
        if self.found.verdict == "unmeasured":
            yield from (r.cited for r in guidance.reasons if r.optimizer == self.recommendation.optimizer)
        else:
            yield from self._quality()
            yield from self._evidence()
            yield from self._against_guide(guidance.shortlist)
            yield from self._carrying()
        requirements = dict(self.recommendation.loop_requirements)
        if requirements.keys() - {"batch_size"}:
            yield f"Your loop must do as the probes did. {' '.join(loop_sentences(self.recommendation))}"

    def _quality(self) -> Iterator[str]:
        ranking, leader = self.found.ranking, self.field[0]
        best = min(ranking.finalists, key=lambda standing: standing.best.score)
        if len(ranking.tied) == 1:
            raced = sum(
                entry.status != "skipped" and entry.optimizer != YOUR_SETUP.id for entry in self.field
            )
            is_bracketed = all(len(standing.rates) > 2 for standing in ranking.finalists)
            rates = (
                "each at its own best rate" if is_bracketed else "at the few rates that the budget allowed"
            )
            among = f"the best {self.score_name} of {raced} optimizers, {rates}"
            yield f"{leader.name} had {among}." if raced > 1 else f"{leader.name} was the only candidate."
            return
        tie = f"{listed([self._name(standing.optimizer) for standing in ranking.tied])} tie on {self.score_name}."
        if ranking.decided_by:
            yield f"{tie} {leader.name} leads {self._name(best.optimizer)} for {DECIDERS[ranking.decided_by]}."
        else:
            yield f"{tie} {leader.name} is just ahead, and AUC, behaviour, robustness and cost do not overturn that."

    def _evidence(self) -> Iterator[str]:
        entry = (
            self.field[0] if self.found.verdict == "switch" or self.baseline.auc is None else self.baseline
        )
        subject = entry.name if entry is self.field[0] else self._baseline_name
        safe = "not measured" if entry.robustness is None else f"{entry.robustness:.1f} decades"
        yield (
            f"Measured for {subject}: AUC {entry.auc:.4g} over {entry.probe_steps:,} steps, {entry.behavior} "
            f"behaviour, safe range of rates {safe}, step cost {entry.step_cost:.1f} times AdamW's."
        )
        if self.baseline.status == "diverged":
            yield f"In its probes, {self._baseline_name} diverged."
        if entry.prior:
            yield f"Prior, not measured on your model: {entry.prior}"

    def _against_guide(self, shortlist: Sequence[str]) -> Iterator[str]:
        if self.found.request.optimizers:
            return
        first = next(entry for entry in self.field if entry.optimizer == shortlist[0])
        if self.field[0].optimizer in shortlist:
            yield f"The guide agrees: {self.field[0].name} is on its shortlist."
        elif self.found.verdict == "switch":
            cause = first.note or (
                "it only tied" if self._is_tied(first) else f"its {self.score_name} was worse"
            )
            yield f"The guide suggested {first.name}; the probes overruled it because {cause.removesuffix('.')}."

    def _is_tied(self, entry: Candidate) -> bool:
        return any(standing.optimizer == entry.optimizer for standing in self.found.ranking.tied)

    def _carrying(self) -> Iterator[str]:
        settings, probed = self.recommendation, self.recommendation.probed
        if (leading := self.field[0].probed) and leading.data_fraction < 1:
            yield (
                "Your run looks set to overfit, so the probes were scale models: "
                f"{leading.steps / self.found.real_steps:.0%} of the steps on {leading.data_fraction:.0%} of the data."
            )
        elif probed and is_restrained(settings, self.found.real_steps):
            yield "Your run looks set to overfit, so the decay is strong: the weights forget within a few epochs."
        if probed and (probed.lr, probed.weight_decay) != (settings.lr, settings.weight_decay):
            yield (
                f"Short runs favour high rates, so lr {rate(probed.lr)} and weight decay {rate(probed.weight_decay)} "
                f"in the probe were carried to lr {rate(settings.lr)} and weight decay "
                f"{rate(settings.weight_decay)} for your run."
            )
        own, tried = self.baseline.settings, self.found.duel and self.found.duel.theirs[0].settings
        if own and tried and (own.lr, own.weight_decay) != (tried.lr, tried.weight_decay):
            yield (
                f"To be fair to {self._baseline_name}, it was carried to the probe's length too: "
                f"lr {rate(tried.lr)}, weight decay {rate(tried.weight_decay)}."
            )

    def limits(self) -> Iterator[str]:
        found, profile = self.found, self.found.profile
        longest = max((seen.trial.steps for seen in found.observations), default=0)
        if longest:
            scored_on = HELD_OUT_KINDS[profile.held_out]
            yield f"Longest probe: {longest:,} of your {found.real_steps:,} steps, scored on {scored_on}."
        saw_all_epochs = longest == found.real_steps or any(
            seen.trial.data_fraction < 1 for seen in found.observations
        )
        repeats = found.real_steps > (profile.steps_per_epoch or 0)
        if profile.held_out == "upcoming":
            yield "Overfitting was not measured: no data could be held out. Define val_dataloader to measure it."
        elif longest and repeats and not saw_all_epochs:
            yield "Overfitting was not measured: no scale model was run, and short probes cannot see it."
        for status in ("skipped", "diverged", "failed"):
            by_note: dict[str, list[str]] = {}
            for entry in self.field:
                if entry.status == status and (longest or entry.note != NOT_RACED):
                    by_note.setdefault(str(entry.note).removesuffix("."), []).append(entry.optimizer)
            if by_note:
                causes = "; ".join(f"{listed(names)} ({note})" for note, names in by_note.items())
                yield f"{status.capitalize()}: {causes}."
