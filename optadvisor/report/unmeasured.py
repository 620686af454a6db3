"""Why nothing was proven, and what to do about it."""

from optadvisor.verdict.result import Findings, Unmeasured

CAUSES: dict[Unmeasured, str] = {
    "no-probes": "No trial run was finished, so nothing was compared.",
    "too-short": "The trial runs, of at most {longest:,} steps, were too few or too short to prove it either way.",
    "nothing-learned": (
        "Nothing learned: no trial run ended clearly better than the untrained model. Check the data and the "
        "loss, or allow longer trial runs with a larger --budget."
    ),
    "doubt": "Nothing could be ranked. {doubt}",
}


def cause(findings: Findings) -> str | None:
    if findings.unmeasured is None:
        return None
    said = CAUSES[findings.unmeasured].format(longest=findings.longest_probe, doubt=findings.doubt)
    is_blind = findings.forecast is None and findings.profile.current is None
    return (
        said
        + " The guess rests on other models alone, so its chance of doing well on yours is unknown."
        * is_blind
    )


def is_meaningless(findings: Findings) -> bool:
    """Whether the scores rank nothing, so that no forecast made from them may be shown."""
    return findings.unmeasured in ("nothing-learned", "doubt")
