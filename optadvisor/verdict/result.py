"""What a run found, as values."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from optadvisor.evidence.behavior import Behavior
from optadvisor.guide.tree import Guidance
from optadvisor.record import Record
from optadvisor.request import Request
from optadvisor.targets.profile import Profile
from optadvisor.trials.values import Settings

Verdict = Literal["switch", "keep", "unmeasured"]
Status = Literal["ok", "diverged", "failed", "skipped"]
Points = tuple[tuple[float, float], ...]


class Probed(Record):
    """The two values that may differ between a probe and the real run."""

    lr: float
    weight_decay: float
    steps: int
    data_fraction: float


class Recommendation(Settings):
    """Settings for the real run."""

    name: str
    groups: tuple[dict[str, Any], ...] = ()  # parameter names, and the options that differ by group
    loop_requirements: dict[str, Any] = {}
    probed: Probed | None = None


class Candidate(Record):
    """One optimizer, with the evidence of its best probe at the greatest length that it reached."""

    optimizer: str
    name: str
    status: Status
    note: str | None = None  # why it was skipped, failed or was dropped
    finalist: bool = False  # it reached the probes that the ranking used
    settings: Settings | None = None  # carried to the real run
    probed: Probed | None = None
    probe_steps: int = 0
    score: float | None = None  # the held-out loss, or the user's own score
    auc: float | None = None  # comparable only at equal `probe_steps` and data fraction
    behavior: Behavior | None = None
    behavior_evidence: str | None = None
    robustness: float | None = None  # decades of rate that stay near its best
    safe_rates: tuple[float, float] | None = None  # their ends, carried to the real run
    ms_per_step: float | None = None  # measured, and so shown but never ranked on
    step_cost: float | None = None  # from the fixed cost model; AdamW is 1
    state_size: float | None = None
    prior: str | None = None  # what is known from Rosenbrock's valley, not from this model
    curve: Points = ()  # (step, training loss), averaged down
    rates: Points = ()  # (probe's rate, score)
    path: Points = ()  # the weights, for a model that has only two


class Confirmation(Record):
    """The leader against the baseline, in pairs on seeds that had no part in choosing it."""

    optimizer: str
    steps: int
    data_fraction: float
    scores: tuple[float | None, ...]  # one for each seed; null where it diverged
    baseline_scores: tuple[float | None, ...]
    wins: int
    gain: float | None  # the mean improvement of the score
    noise: float | None  # the standard error of the gain, from seeds and the held-out sample
    passed: bool


class Cost(Record):
    steps: int  # every lane's updates, confirmation included
    runs: float  # the same, in real runs
    seconds: float
    trials: int


class Findings(Record):
    model_config = ConfigDict(serialize_by_alias=True)

    schema_version: Literal[1] = Field(default=1, alias="schema")
    run: str
    verdict: Verdict
    recommendation: Recommendation
    steps: int  # of the real run
    score_name: str
    unconfirmed: str | None = None  # a leader that has not met the baseline on fresh seeds
    candidates: tuple[Candidate, ...]  # best first
    baseline: Candidate
    confirmation: Confirmation | None = None
    cost: Cost
    guide: Guidance
    request: Request
    profile: Profile
