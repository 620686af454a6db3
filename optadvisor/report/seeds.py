"""What the paired runs on fresh seeds showed."""

from collections.abc import Sequence
from statistics import fmean

from optadvisor.report.scores import digits
from optadvisor.report.settings import baseline_name
from optadvisor.verdict.result import Confirmation, Findings
from optadvisor.wording import counted, figure, percent, rate

LEAST_DIGITS = 3  # these are measurements, which may differ by less than a forecast's interval


def fresh_seeds(pairs: Confirmation, findings: Findings) -> str:
    shown, name = max(digits(findings), LEAST_DIGITS), findings.profile.candidate(pairs.optimizer).name
    if pairs.settings:
        name += f" at lr {rate(pairs.settings.lr)}"
    theirs = baseline_name(findings)
    if (ran := pairs.baseline_settings) and (own := findings.baseline.settings) and ran.lr != own.lr:
        theirs += f" (at lr {rate(ran.lr)}, to suit the shorter run)"
    where = "Verified at full length" if pairs.verified else f"In runs of {pairs.steps:,} steps"
    if pairs.data_fraction < 1:
        where += f" on {percent(pairs.data_fraction)} of the data"
    means = [
        f"{findings.score_name} {_mean(pairs.scores, shown)} against {_mean(pairs.baseline_scores, shown)}"
    ]
    means += [
        f"{label} {figure(score, shown)} against {figure(pairs.baseline_other_scores[label], shown)}"
        for label, score in pairs.other_scores.items()
        if label != findings.score_name and label in pairs.baseline_other_scores
    ]
    seeds = f"{pairs.wins} of {counted(len(pairs.scores), 'fresh seed')}"
    return f"{where}, {name} beat {theirs} on {seeds}: {'; '.join(means)}."


def _mean(scores: Sequence[float | None], digits: int) -> str:
    finite = [score for score in scores if score is not None]
    return figure(fmean(finite), digits) if len(finite) == len(scores) else "diverged"
