"""What the paired runs on fresh seeds showed."""

from collections.abc import Sequence
from statistics import fmean

from optadvisor.report.scores import digits
from optadvisor.report.settings import baseline_name
from optadvisor.verdict.result import Confirmation, Findings
from optadvisor.wording import counted, figure, percent, rate, sentence

LEAST_DIGITS = 3  # these are measurements, which may differ by less than a forecast's interval


def fresh_seeds(pairs: Confirmation, findings: Findings) -> str:
    shown, name = max(digits(findings), LEAST_DIGITS), findings.profile.candidate(pairs.optimizer).name
    if pairs.settings:
        name += f" at lr {rate(pairs.settings.lr)}"
        if (own := findings.baseline.settings) and own.optimizer == pairs.optimizer:
            name += f" and weight decay {rate(pairs.settings.weight_decay)}"
    theirs = (
        "your present set-up" if pairs.settings and pairs.settings.is_baseline else baseline_name(findings)
    )
    if (ran := pairs.baseline_settings) and (own := findings.baseline.settings) and ran.lr != own.lr:
        theirs += f" (at lr {rate(ran.lr)}, to suit the shorter run)"
    where = "Verified at full length" if pairs.verified else f"Tried again for {pairs.steps:,} steps"
    if pairs.verified and pairs.steps < findings.steps:
        where = f"Verified at equal time ({pairs.steps:,} steps against {findings.steps:,})"
    if pairs.data_fraction < 1:
        where += f" with {percent(pairs.data_fraction)} of the data"
    count, (ours, other) = (
        len(pairs.scores),
        (_mean(side, shown) for side in (pairs.scores, pairs.baseline_scores)),
    )
    outcome = f"{name} {f'ended at {findings.score_name} {ours}' if ours else 'diverged'}"
    outcome += f", against {other} for {theirs}" if other else f", and {theirs} diverged{' too' * (not ours)}"
    said = [f"{where} on {counted(count, 'fresh seed')}, {outcome}"]
    said += [
        f"its {label} was {figure(score, shown)}, against {figure(pairs.baseline_other_scores[label], shown)}"
        for label, score in list(pairs.other_scores.items())[1:]
        if label in pairs.baseline_other_scores
    ]
    return " ".join(
        map(sentence, said + [f"it was ahead on {pairs.wins} of the {count} seeds"] * (count > 1))
    )


def _mean(scores: Sequence[float | None], digits: int) -> str | None:
    finite = [score for score in scores if score is not None]
    return figure(fmean(finite), digits) if len(finite) == len(scores) else None
