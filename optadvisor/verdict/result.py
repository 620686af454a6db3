"""What a run found, as values."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from optadvisor.evidence.behavior import Behavior
from optadvisor.guide.content import Criterion
from optadvisor.guide.tree import Guidance
from optadvisor.record import Record
from optadvisor.request import Request
from optadvisor.targets.profile import Profile
from optadvisor.trials.values import Settings

Verdict = Literal["switch", "keep", "unmeasured"]
Status = Literal["ok", "diverged", "failed", "skipped"]
Points = tuple[tuple[float, float], ...]
OptionId = Literal["best", "smallest-change", "fastest"]
Edge = Literal["lowest", "highest", "only"]  # which of the rates that were tried did best
Exit = Literal[
    "trailed",  # its forecast fell too far behind for more probes to be worth their cost
    "memory",  # it would not fit
    "unsuited",  # to this model or data; the note says how
    "budget",  # the budget did not reach it
    "diverged",
    "failed",
]
Unmeasured = Literal[
    "no-probes",  # the budget bought none, or the race was stopped before any ended
    "too-short",  # the probes were too short for the forecast to prove anything either way
    "nothing-learned",  # no probe ended clearly better than the untrained model
    "doubt",  # the measurement means nothing; `Findings.doubt` says why
]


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


class Interval(Record):
    """A score at the end of the real run, in the user's units: the median and an 80% interval."""

    score: float
    low: float  # never above `high`, whichever way is better
    high: float


class Forecast(Interval):
    baseline: Interval
    chance_better: float  # than the baseline, at full length; 0.5 for the baseline itself
    share_of_steps: float | None = None  # a run this much of the length should match the baseline's result
    at_equal_time: Interval | None = None  # in as many steps as fit in the baseline's time
    chance_better_at_equal_time: float | None = None
    equal_time_steps: int | None = None


class Option(Record):
    """One thing that the user could do."""

    id: OptionId
    recommendation: Recommendation
    forecast: Forecast | None = None  # none where nothing was measured
    same_as: OptionId | None = None  # an earlier option with the very same settings
    is_baseline: bool = False  # it changes nothing: the user's set-up as it is, or the default
    is_proven: bool = False  # it meets the bar for a switch
    step_cost: float | None = None  # the time of a step, where the baseline's is 1
    is_cost_measured: bool = False  # else it comes from the fixed cost model
    seconds: float | None = None  # for the real run
    peak_bytes: int | None = None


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
    safe_rates: tuple[float, float] | None = None  # within which the real run's forecast stays near its best
    ms_per_step: float | None = None  # measured, and so shown but never ranked on
    step_cost: float | None = None  # from the fixed cost model; AdamW is 1
    state_size: float | None = None
    prior: str | None = None  # what is known from Rosenbrock's valley, not from this model
    curve: Points = ()  # (step, training loss), averaged down
    rates: Points = ()  # (probe's rate, score)
    path: Points = ()  # the weights, for a model that has only two
    forecast: Forecast | None = None  # at `settings`
    left: Exit | None = None  # why it is not among the finalists
    edge: Edge | None = None  # none where a worse rate lies on each side of its best
    rates_at: Probed | None = None  # the best of the probes in `rates`, which are all of one length
    other_scores: dict[str, float] = {}  # every entry of a dict from `evaluate`, in the probe behind `score`
    measured_cost: float | None = None  # the time of a step, where the baseline's is 1
    peak_bytes: int | None = None  # measured where it ran, and else from the cost model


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
    verified: bool = False  # these are the full-length pairs of `verify`
    settings: Settings | None = None  # as they ran in these pairs
    baseline_settings: Settings | None = None
    other_scores: dict[str, float] = {}  # the means over the seeds
    baseline_other_scores: dict[str, float] = {}


class Tie(Record):
    """Candidates that the forecast cannot tell apart."""

    among: tuple[str, ...]  # the one that was chosen first
    best_forecast: str  # the one with the best forecast score
    decided_by: Criterion | Literal["own-optimizer"] | None = None  # none where `best_forecast` was chosen
    used_rosenbrock: bool = False  # without the ranks from Rosenbrock's valley, another would have won


class Prospect(Record):
    """What a budget should buy."""

    runs: float  # the budget: 3 is `--budget 3x`
    seconds: float  # in all, on this machine
    margin: float  # half the width of the forecast's 80% interval, as a share of the score
    gains_found: float  # the share of real gains of 3% or more that get a `switch`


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
    forecast: Forecast | None = None  # of the recommendation; none where nothing was measured
    options: tuple[Option, ...] = ()  # all three, in order; `best` is the recommendation
    challenger: Option | None = None  # the likeliest to beat the baseline, where that is recommended
    tie: Tie | None = None
    # Side by side: each optimizer's best probe at the longest length that several shared, and at the commonest.
    heats: tuple[tuple[Candidate, ...], ...] = ()
    chance_needed: float | None = None  # a switch needs this chance of a gain of `gain_needed`
    gain_needed: float | None = None  # a share of the baseline's score
    merit: Criterion | None = None  # what earned a switch at equal quality, under the priority
    overfits: bool | None = None  # as the race's test found; none where it made no test
    unmeasured: Unmeasured | None = None
    doubt: str | None = None
    settled: bool = (
        False  # more probes would have changed nothing, so any rounds of search that were left did not run
    )
    longest_probe: int = 0
    baseline_seconds: float | None = None  # for the real run
    memory_limit: int | None = None  # bytes
    prospect: Prospect | None = None  # of the budget that was spent, to set beside `outlook`
    outlook: tuple[Prospect, ...] = ()  # larger budgets, where the result is unsure
    request: Request
    profile: Profile
